import { resolve } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Memo } from '../base/memo.js';
import { substitute, type Lookup, type Reference } from '../config/references/deferred.js';
import { parseReferences } from '../config/references/parse.js';
import { check } from '../config/yaml/check.js';
import { fromEnvironment } from '../config/yaml/file.js';
import { formatPath, mapChildren, valueAt, type Tree } from '../config/yaml/tree.js';
import { INFRA_ROOTS } from '../config/settings/target.js';
import type { RenderOptions } from './api.js';
import type { BundleRequest } from './bundle.js';
import type { BundleDefinition } from './definition.js';
import { loadBundle, readerOf } from './load.js';
import { render, type Rendering } from './render.js';

export async function renderDefinition(source: string | BundleDefinition, options: RenderOptions): Promise<Rendering> {
  const folders = [resolve(options.folder ?? '.')];
  // An inline definition gets a name that no file can have.
  const name = typeof source === 'string' ? source : '(definition)';
  const definitions = new Map(Object.entries(options.bundles ?? {}));
  if (typeof source !== 'string') definitions.set(name, source);
  const read: BundleRequest['read'] = (wanted, validator, problems, namedAt) => {
    const definition = definitions.get(wanted);
    if (!definition) return readerOf(folders)(wanted, validator, problems, namedAt);
    return (check(validator, withReferences(definition), problems, { path: [wanted] }) as Tree | undefined) ?? {};
  };
  const problems = new Problems();
  const inputs = options.inputs ?? {};
  const request: BundleRequest = {
    name,
    folders,
    inputs,
    read,
    checkReference,
    mask: () => undefined,
    objects: new Memo(),
  };
  const bundle = await loadBundle(request, problems);
  for (const reference of bundle.unknown.filter(({ path }) => path[0] === 'env')) problems.include(missing(reference));
  problems.throwIfAny();
  const secrets: Lookup = (reference) => {
    const value = valueAt(options, ...reference.path);
    if (value === undefined) throw missing(reference);
    return value;
  };
  return render(bundle, options.secrets && secrets, { mayFetch: true });
}

function withReferences(value: unknown): unknown {
  if (typeof value !== 'string') return mapChildren(value, withReferences);
  const parsed = parseReferences(value, () => undefined);
  return substitute(parsed, fromEnvironment);
}

function checkReference({ path, locate }: Reference): void {
  const root = String(path[0]);
  if (INFRA_ROOTS.includes(root)) return;
  throw new ProvisioningError('invalid_reference', `${formatPath(path)}: unknown name "${root}"`, {
    position: locate(),
    hint: suggest(root, [...INFRA_ROOTS, 'inputs', 'resources']),
  });
}

function missing({ path, locate }: Reference): ProvisioningError {
  return new ProvisioningError('unknown_value', `${formatPath(path)} has no value`, { position: locate() });
}
