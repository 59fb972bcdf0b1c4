import { Problems } from '../base/errors/problems.js';
import { asText, Deferred, referencesIn } from '../config/references/deferred.js';
import { parsePath } from '../config/references/parse.js';
import { valueAt } from '../config/yaml/tree.js';
import type { Bundle } from './bundle.js';
import { NAMESPACE, typeOf } from './kubernetes/object.js';
import { outlineBundle, readerOf } from './load.js';

/**
 * What tells one use of a bundle from another on the same cluster: `namespace` for the bundle's own, and `inputs.NAME` or
 * `env.NAME` for each value that moves objects to another namespace, or renames all of them. An unknown value reads as
 * its reference.
 */
export type BundleInstance = Map<string, string>;

/** Finds a bundle's instance. `renaming` lists the values that rename only some objects, which make no new instance. */
export async function instanceOf(bundle: Bundle): Promise<{ instance: BundleInstance; renaming: string[] }> {
  const { inputs, namespace } = bundle.head;
  // Load the bundle with no input or variable resolved. Its identities then show where each is used, also in nested
  // bundles.
  const open = Object.keys(inputs).map((name) => [name, new Deferred([['inputs', name]], () => undefined)] as const);
  const read = readerOf(bundle.request.folders, () => undefined);
  const outline = await outlineBundle({ ...bundle.request, read, inputs: Object.fromEntries(open) }, new Problems());
  const made = outline.resources.filter(({ form }) => form !== 'external').map(({ identity }) => identity);
  const inNamespaces = made.flatMap((each) => pathsIn(typeOf(each) === NAMESPACE ? each.name : each.namespace));
  const inNames = made.filter((each) => typeOf(each) !== NAMESPACE).map(({ name }) => pathsIn(name));
  const inEveryName = inNames[0]?.filter((path) => inNames.every((each) => each.includes(path))) ?? [];

  const instance: BundleInstance = new Map();
  const isDerived = referencesIn(namespace).some(({ path }) => path[0] === 'resources');
  if (namespace !== undefined && !isDerived) instance.set('namespace', asText(namespace));
  const values = { inputs, env: { ...process.env } };
  for (const path of [...inNamespaces, ...inEveryName].sort()) {
    instance.set(path, asText(valueAt(values, ...(parsePath(path) ?? [])) ?? `\${{ ${path} }}`));
  }
  return { instance, renaming: [...new Set(inNames.flat())].filter((path) => !instance.has(path)) };
}

const pathsIn = (text = ''): string[] =>
  [...text.matchAll(/\$\{\{ ((?:inputs|env)\..*?) \}\}/g)].map(([, path = '']) => path);

/** Compares only the keys that both have, so that a bundle keeps its objects when it gains or loses an input. */
export function isSameInstance(a: BundleInstance, b: BundleInstance): boolean {
  return [...a].every(([key, value]) => (b.get(key) ?? value) === value);
}

/** Whether the same inputs and variables made both, in whichever namespace. */
export const hasSameValues = (a: BundleInstance, b: BundleInstance): boolean =>
  [...a.keys(), ...b.keys()].every((key) => key === 'namespace' || a.get(key) === b.get(key));

/** Describes an instance, in words that follow "the bundle NAME" in a message. */
export function describeInstance(instance: BundleInstance): string {
  const values = [...instance].flatMap(([key, value]) =>
    key === 'namespace' ? [] : `${key.replace(/^inputs\./, '')}=${value}`,
  );
  const namespace = instance.get('namespace');
  const place = namespace === undefined ? '' : ` in the namespace ${namespace}`;
  return values.length > 0 ? `${place} with ${values.join(', ')}` : place;
}
