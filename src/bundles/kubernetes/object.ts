import { isTree, valueAt, type Key, type Tree } from '../../config/yaml/tree.js';

/** What tells one object of a cluster from all others. */
export interface ObjectRef {
  apiVersion: string;
  kind: string;
  name: string;
  /** Missing for a kind that lives outside namespaces. */
  namespace?: string;
}

export const groupOf = (apiVersion: string): string => apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));

/** `Deployment.apps`, or `Pod`: the same for each version of a kind, and different for a custom kind of that name. */
export function typeOf({ apiVersion, kind }: Pick<ObjectRef, 'apiVersion' | 'kind'>): string {
  return groupOf(apiVersion) ? `${kind}.${groupOf(apiVersion)}` : kind;
}

export const NAMESPACE = 'Namespace';
export const JOB = 'Job.batch';
export const DEFINITION = 'CustomResourceDefinition.apiextensions.k8s.io';

export const keyOf = (identity: ObjectRef): string =>
  `${typeOf(identity)}/${identity.namespace ?? ''}/${identity.name}`;

export function describe({ kind, name, namespace }: ObjectRef): string {
  return `${kind} ${namespace === undefined ? name : `${namespace}/${name}`}`;
}

export function identityOf(object: Tree): ObjectRef {
  return {
    apiVersion: textAt(object, 'apiVersion') ?? '',
    kind: textAt(object, 'kind') ?? '',
    name: textAt(object, 'metadata', 'name') ?? '',
    namespace: textAt(object, 'metadata', 'namespace'),
  };
}

export const uidOf = (object: Tree): string => textAt(object, 'metadata', 'uid') ?? '';

export function textAt(value: unknown, ...path: Key[]): string | undefined {
  const found = valueAt(value, ...path);
  return typeof found === 'string' ? found : undefined;
}

export function numberAt(value: unknown, ...path: Key[]): number | undefined {
  const found = valueAt(value, ...path);
  return typeof found === 'number' ? found : undefined;
}

export function treeAt(value: unknown, ...path: Key[]): Tree {
  const found = valueAt(value, ...path);
  return isTree(found) ? found : {};
}

export function listAt(value: unknown, ...path: Key[]): Tree[] {
  const found = valueAt(value, ...path);
  return Array.isArray(found) ? found.filter(isTree) : [];
}
