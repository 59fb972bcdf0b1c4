// Turns schemas/source into the published JSON Schemas, and into validators that need no compiling at start-up.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import Ajv from 'ajv';
import standaloneCode from 'ajv/dist/standalone/index.js';
import { importSource } from './import-source.js';
import { kubernetesSchemas } from './kubernetes-schemas.js';

export async function loadSchemas() {
  return JSON.parse(JSON.stringify({ ...(await importSource('schemas/source/index.ts')) }));
}

/** File name → content, for the schemas that editors use. */
export async function schemaFiles() {
  const { published } = await loadSchemas();
  return Object.entries(published).map(([name, schema]) => [
    `schemas/${name}.schema.json`,
    `${JSON.stringify({ $schema: 'http://json-schema.org/draft-07/schema#', ...forEditors(schema) }, null, 2)}\n`,
  ]);
}

export async function writeValidators() {
  const { validated, forBundles, forWorkflows } = await loadSchemas();
  mkdirSync('build', { recursive: true });
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  writeFileSync('build/version.js', `export const version = ${JSON.stringify(version)};\n`);
  writeFileSync('build/validators.js', compiled(validated));
  writeFileSync('build/workflow-validator.js', compiled(forWorkflows));
  const late = Object.entries({ ...forBundles, kubernetes: kubernetesSchemas() }).map(
    ([name, schema]) => `export const ${name} = JSON.parse(${JSON.stringify(bare(schema))});`,
  );
  writeFileSync('build/bundle-schemas.js', late.join('\n'));
}

function compiled(schemas) {
  const lines = [];
  for (const [name, schema] of Object.entries(schemas)) {
    const options = { allErrors: true, strict: false, unicode: false, logger: false, inlineRefs: false };
    const ajv = new Ajv({ ...options, code: { source: true } });
    // Make the validator append to its list of errors. Ajv copies the list each time, which takes minutes on a long one.
    const code = standaloneCode(ajv, ajv.compile(inPieces(schema))).replaceAll(
      /vErrors\.concat\((\w+\.errors)\)/g,
      '($1.forEach((error) => vErrors.push(error)), vErrors)',
    );
    if (code.includes('require(')) throw new Error(`The ${name} schema needs ajv at run time; use simpler keywords`);
    lines.push(`export const ${name} = /* @__PURE__ */ (() => {
      const module = { exports: {} };
      ${code}
      return { schema: ${bare(schema)}, validate: module.exports };
    })();`);
  }
  return lines.join('\n');
}

/** Moves each nested object to `$defs`. Ajv then makes one small function for each, and equal objects share it. */
function inPieces(schema) {
  const pieces = new Map();
  const split = (node, isRoot = false) => {
    if (typeof node !== 'object') return node;
    const copy = { ...node };
    for (const key of ['items', 'additionalProperties']) if (node[key]) copy[key] = split(node[key]);
    if (!node.properties) return copy;
    copy.properties = Object.fromEntries(Object.entries(node.properties).map(([key, child]) => [key, split(child)]));
    if (isRoot) return copy;
    const text = JSON.stringify(copy);
    if (!pieces.has(text)) pieces.set(text, `piece${pieces.size}`);
    return { $ref: `#/$defs/${pieces.get(text)}` };
  };
  const root = split(JSON.parse(bare(schema)), true);
  return { ...root, $defs: Object.fromEntries([...pieces].map(([text, name]) => [name, JSON.parse(text)])) };
}

const bare = (schema) =>
  JSON.stringify(schema, (key, value) => (key === 'description' && typeof value === 'string' ? undefined : value));

/** An editor sees `${{ references }}` unresolved, so it must allow one wherever a value goes. */
function forEditors(schema, isRoot = true) {
  if (typeof schema !== 'object') return schema;
  const each = (map) => Object.fromEntries(Object.entries(map).map(([key, value]) => [key, forEditors(value, false)]));
  const result = { ...schema };
  for (const key of ['properties', 'patternProperties', 'definitions'])
    if (schema[key]) result[key] = each(schema[key]);
  for (const key of ['items', 'additionalProperties']) if (schema[key]) result[key] = forEditors(schema[key], false);
  if (schema.allOf) result.allOf = schema.allOf.map((each) => ({ ...each, then: forEditors(each.then) }));
  const takesAnyText = !schema.enum && !schema.pattern && [schema.type ?? 'string'].flat().includes('string');
  if (isRoot || takesAnyText) return result;
  const { description, ...rest } = result;
  return { description, if: { type: 'string', pattern: '\\$\\{\\{' }, else: rest };
}
