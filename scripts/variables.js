// Fills the table of variables on each built-in package's page from its manifest.
import { readdirSync, readFileSync } from 'node:fs';
import { parse, stringify } from 'yaml';
import { code, table, typeOf } from './markdown.js';

const MARKED_TABLE =
  /(<!-- "npm run generate" writes this table from (\S+)\. -->\n<!-- prettier-ignore -->\n)(?:\|.*\n)+/g;

/** YAML on one line, as a table's cell needs. */
const FLOW = {
  collectionStyle: 'flow',
  flowCollectionPadding: false,
  lineWidth: 0,
  aliasDuplicateObjects: false,
};

/** File name → content. */
export function variableFiles() {
  return readdirSync('docs/library').map((name) => {
    const path = `docs/library/${name}`;
    const fill = (_, mark, manifest) => `${mark}${variablesTable(manifest)}\n`;
    return [path, readFileSync(path, 'utf8').replace(MARKED_TABLE, fill)];
  });
}

function variablesTable(manifest) {
  const { vars } = parse(readFileSync(manifest, 'utf8'), { merge: true });
  const rows = Object.entries(vars).map(([name, schema]) => [
    code(name),
    schema.upload ? 'path' : typeOf(schema),
    defaultOf(schema),
    schema.description,
  ]);
  return table(['Variable', 'Value', 'Default', 'Meaning'], rows);
}

function defaultOf({ default: value }) {
  if (value === undefined) return 'Required';
  const flow = stringify(value, FLOW).trim();
  if (['""', '[]', '{}'].includes(flow)) return 'Empty';
  return code(typeof value === 'string' ? value : flow);
}
