import type { Form, FormName, ShortKind } from '../../../schemas/source/bundle-forms.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { didYouMean } from '../../base/errors/suggest.js';
import { asText, Deferred } from '../../config/references/deferred.js';
import { coerce } from '../../config/yaml/coerce.js';
import { positionOf, type Tree } from '../../config/yaml/tree.js';
import type { Locate } from '../size-limit.js';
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

/** Turns a short form into the body of its object. */
export function expandForm<Kind extends ShortKind>(kind: Kind, form: Tree, expansion: Expansion): Tree {
  return BUILDERS[kind](form as Form<Kind>, expansion);
}

const SHORT_KINDS = Object.keys(BUILDERS);

/** Which schema an entry of `resources` must fit. */
export function formOf(key: string, entry: Tree, locate: Locate): FormName {
  if (coerce({ type: 'boolean' }, entry.external) === true) return 'external';
  if (entry.external instanceof Deferred) {
    throw new ProvisioningError('invalid_reference', '"external" must be known at once', { position: locate() });
  }
  const named = (['bundle', 'object', 'file', 'chart', 'kustomize'] as const).find((form) => form in entry);
  if (named && !('kind' in entry)) return named;
  const kind = asText(entry.kind ?? null);
  if (SHORT_KINDS.includes(kind)) return kind as FormName;
  if (kind === '') {
    const message = `resources.${key} needs one of the keys "kind", "object", "file", "chart", "kustomize" or "bundle"`;
    throw new ProvisioningError('invalid_value', message, { position: locate() });
  }
  const near = didYouMean(kind, SHORT_KINDS);
  throw new ProvisioningError('invalid_value', `the kind ${kind} has no short form`, {
    position: positionOf(entry, 'kind'),
    hint: `${near ? `${near} ` : ''}Any other kind goes under "object", in full.`,
  });
}
