import { dirname, relative, resolve, sep } from 'node:path';

/** The folders and files of src/, lowest first. Each may import only from those before it. */
const LAYERS = [
  'text',
  'memo',
  'queue',
  'retry',
  'group',
  'this-machine',
  'limits',
  'errors',
  'time-limit',
  'package-root',
  'operator',
  'graph',
  'load',
  'secrets',
  'events',
  'library',
  'providers',
  'settings',
  'ssh',
  'runner',
  'render',
  'hosts',
  'kubernetes',
  'steps',
  'bundles',
  'operations',
  'services',
  'report',
  'command-line',
  'workflows',
  'validate',
  'api',
  'cli',
  'index',
];

const SOURCE = resolve(import.meta.dirname, '../src');

/** A provider's own folder counts as the middleware that it plugs into. */
function layerOf(path) {
  const [first, second] = relative(SOURCE, path).split(sep);
  return first !== '..' ? first.replace(/\..*/, '') : second === 'providers' ? second : undefined;
}

/** An ESLint rule: imports go one way, also those of types and the late ones. */
export const oneWayImports = {
  create(context) {
    const own = layerOf(context.filename);
    const check = ({ source: node }) => {
      const other = node?.value?.startsWith('.') && layerOf(resolve(dirname(context.filename), node.value));
      if (!other) return;
      const unlisted = [own, other].find((layer) => !LAYERS.includes(layer));
      if (unlisted) context.report({ node, message: `${unlisted} has no place in scripts/layers.js` });
      else if (LAYERS.indexOf(other) > LAYERS.indexOf(own))
        context.report({ node, message: `${own} must not import ${other}, which lies above it` });
    };
    return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration, TSImportType': check };
  },
};
