import { dirname, relative, resolve, sep } from 'node:path';

/** Stands for every folder that is not listed: a subject of its own, such as bundles/. */
const OTHER_SUBJECTS = '*';

/** The folders of src/, lowest first. Each may import only from those before it. */
const LAYERS = [
  'base',
  'providers',
  'config',
  'templates',
  'engine',
  'remote',
  'render',
  'hosts',
  'rollout',
  'packages',
  'clusters',
  'servers',
  'services',
  'planner',
  OTHER_SUBJECTS,
  'report',
  'commands',
  'workflows',
  'api',
  'cli',
];

const SOURCE = resolve(import.meta.dirname, '../src');

/** A provider's own folder counts as the middleware that it plugs into. */
function folderOf(path) {
  const [first, second] = relative(SOURCE, path).split(sep);
  if (first !== '..') return first;
  return second === 'providers' ? second : undefined;
}

const rankOf = (folder) => LAYERS.indexOf(LAYERS.includes(folder) ? folder : OTHER_SUBJECTS);

/** An ESLint rule: imports go one way, also those of types and the late ones. */
export const oneWayImports = {
  create(context) {
    const own = folderOf(context.filename);
    const check = ({ source: node }) => {
      const other = node?.value?.startsWith('.') && folderOf(resolve(dirname(context.filename), node.value));
      // The schema of the settings gathers those of the subjects.
      if (own === undefined && node?.value?.endsWith('/schema.js')) return;
      if (!other || other === own || rankOf(other) < rankOf(own)) return;
      context.report({ node, message: `${own} must not import ${other}, which is not below it in scripts/layers.js` });
    };
    return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration, TSImportType': check };
  },
};
