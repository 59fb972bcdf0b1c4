import type { Tree } from '../../config/yaml/tree.js';
import { listAt, textAt, treeAt, typeOf, type ObjectRef } from './object.js';

const TEMPLATE = ['spec', 'template'];

/** Where each kind that runs pods describes them. */
const POD_PATHS: Record<string, string[]> = {
  Pod: [],
  'Deployment.apps': TEMPLATE,
  'StatefulSet.apps': TEMPLATE,
  'DaemonSet.apps': TEMPLATE,
  'ReplicaSet.apps': TEMPLATE,
  'Job.batch': TEMPLATE,
  'CronJob.batch': ['spec', 'jobTemplate', ...TEMPLATE],
};

export const POD_KINDS = Object.keys(POD_PATHS);

/** The kinds that replace their pods when the template changes. */
export const ROLLING_KINDS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];

/** The pod's `metadata` and `spec`; empty for a kind that runs none. */
export function podOf(identity: ObjectRef, object: Tree): Tree {
  const path = POD_PATHS[typeOf(identity)];
  return path ? treeAt(object, ...path) : {};
}

export const containersOf = (pod: Tree): Tree[] => [
  ...listAt(pod, 'spec', 'initContainers'),
  ...listAt(pod, 'spec', 'containers'),
];

/** The ConfigMaps and Secrets whose content the pod reads. */
export function configurationOf(pod: Tree, namespace: string | undefined): ObjectRef[] {
  const volumes = listAt(pod, 'spec', 'volumes');
  const sources = [
    ...volumes,
    ...volumes.flatMap((volume) => listAt(volume, 'projected', 'sources')),
    ...containersOf(pod).flatMap((container) => [
      ...listAt(container, 'envFrom'),
      ...listAt(container, 'env').map((variable) => treeAt(variable, 'valueFrom')),
    ]),
  ];
  const names = (...fields: string[]): (string | undefined)[] =>
    sources.flatMap((source) => fields.map((key) => textAt(source, key, 'name') ?? textAt(source, key, 'secretName')));
  return [
    ...named('ConfigMap', namespace, names('configMap', 'configMapRef', 'configMapKeyRef')),
    ...named('Secret', namespace, names('secret', 'secretRef', 'secretKeyRef')),
  ];
}

/** All that must exist for the pod to start. */
export function requirementsOf(pod: Tree, namespace: string | undefined): ObjectRef[] {
  const claims = listAt(pod, 'spec', 'volumes').map((volume) => textAt(volume, 'persistentVolumeClaim', 'claimName'));
  const pullSecrets = listAt(pod, 'spec', 'imagePullSecrets').map((secret) => textAt(secret, 'name'));
  return [
    ...configurationOf(pod, namespace),
    ...named('PersistentVolumeClaim', namespace, claims),
    ...named('Secret', namespace, pullSecrets),
    ...named('ServiceAccount', namespace, [textAt(pod, 'spec', 'serviceAccountName')]),
  ];
}

function named(kind: string, namespace: string | undefined, names: (string | undefined)[]): ObjectRef[] {
  return [...new Set(names)].flatMap((name) => (name === undefined ? [] : { apiVersion: 'v1', kind, name, namespace }));
}
