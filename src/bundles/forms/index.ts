import type { Form, ShortKind } from '../../../schemas/source/bundle-forms.js';
import type { Tree } from '../../config/yaml/tree.js';
import { binding, role, serviceAccount } from './access.js';
import { configMap, secret } from './data.js';
import type { Expansion } from './expansion.js';
import { httpRoute, ingress, service } from './network.js';
import { persistentVolume, persistentVolumeClaim } from './storage.js';
import { cronJob, daemonSet, deployment, job, pod, statefulSet } from './workloads.js';

// Each returns the object without its identity. Any single value in a form may still be a reference, whatever its
// type says, so a builder looks inside a value only after a `typeof` or `isTree` check.
const BUILDERS: { [Kind in ShortKind]: (form: Form<Kind>, expansion: Expansion) => Tree } = {
  Namespace: () => ({}),
  ConfigMap: configMap,
  Secret: secret,
  ServiceAccount: serviceAccount,
  Role: role,
  ClusterRole: role,
  RoleBinding: binding,
  ClusterRoleBinding: binding,
  Pod: pod,
  Deployment: deployment,
  StatefulSet: statefulSet,
  DaemonSet: daemonSet,
  Job: job,
  CronJob: cronJob,
  Service: service,
  Ingress: ingress,
  HTTPRoute: httpRoute,
  PersistentVolume: persistentVolume,
  PersistentVolumeClaim: persistentVolumeClaim,
};

export function expandForm<Kind extends ShortKind>(kind: Kind, form: Tree, expansion: Expansion): Tree {
  return BUILDERS[kind](form as Form<Kind>, expansion);
}
