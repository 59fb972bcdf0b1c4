import type { Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { parseJson } from '../../base/text/json.js';
import { check, checkDeclared } from '../yaml/check.js';
import { originOf, positionOf, put, textsIn, type Tree } from '../yaml/tree.js';
import type { SchemaCompiler } from '../yaml/user-schema.js';
import { Deferred, isResolved } from './deferred.js';

export interface InputRequest {
  /** Such as `the bundle shop`. */
  owner: string;
  given: Tree;
  /** If true, a missing input stays unknown instead of being a mistake. */
  allowMissing: boolean;
  position: Position | undefined;
  /** Takes the value of an input that is marked `secret`, and returns what stands in for it. */
  hide(name: string, value: unknown): unknown;
  mask(secret: string): void;
}

/** A value for each declared input. One that is missing or invalid stays a reference. */
export function bindInputs(
  file: { inputs?: Record<string, Tree> },
  request: InputRequest,
  compile: SchemaCompiler,
  problems: Problems,
): Tree {
  const { owner, given, position } = request;
  const schemas = file.inputs ?? {};
  checkDeclared(given, { owner, kind: 'input', names: Object.keys(schemas) }, problems);
  const inputs: Tree = {};
  for (const [name, schema] of Object.entries(schemas)) {
    const holder: Tree = {};
    const value = Object.hasOwn(given, name) ? (given[name] ?? undefined) : undefined;
    if (value !== undefined) put(holder, name, parseIfJson(schema, value), originOf(given, name));
    else if ('default' in schema) put(holder, name, schema.default, originOf(schema, 'default'));
    else if (!request.allowMissing) {
      problems.add('missing_input', `${owner} needs the input "${name}"`, {
        position: position ?? positionOf(schemas, name, 'key'),
        hint: position ? 'Give it under "with".' : `Give it with --input ${name}=VALUE.`,
      });
    }
    if (schema.secret === true) textsIn(holder).forEach((text) => request.mask(text));
    const wrapped = { type: 'object', properties: { [name]: schema } };
    const validator = problems.attempt(() => compile(wrapped, `inputs.${name}`, positionOf(schemas, name)));
    const checked = validator && (check(validator, holder, problems, { path: ['inputs'] }) as Tree)[name];
    if (checked === undefined) inputs[name] = new Deferred([['inputs', name]], () => positionOf(schemas, name, 'key'));
    else inputs[name] = schema.secret === true && isResolved(checked) ? request.hide(name, checked) : checked;
  }
  return inputs;
}

/** Parses a list or a map that was given as JSON text, as on the command line. */
function parseIfJson(schema: Tree, value: unknown): unknown {
  if (typeof value !== 'string' || (schema.type !== 'array' && schema.type !== 'object')) return value;
  return parseJson(value) ?? value;
}
