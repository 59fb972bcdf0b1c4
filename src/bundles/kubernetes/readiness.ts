import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { valueAt, type Tree } from '../../config/yaml/tree.js';
import { asText } from '../../config/references/deferred.js';
import { parsePath } from '../../config/references/parse.js';
import { DEFINITION, identityOf, JOB, listAt, numberAt, textAt, typeOf } from './object.js';

export interface Readiness {
  state: 'ready' | 'in progress' | 'error';
  reason?: string;
}

const READY: Readiness = { state: 'ready' };
const waiting = (reason: string): Readiness => ({ state: 'in progress', reason });
const failed = (reason: string): Readiness => ({ state: 'error', reason });

export const isTerminating = (object: Tree): boolean => textAt(object, 'metadata', 'deletionTimestamp') !== undefined;

export const conditionOf = (holder: unknown, type: string): Tree | undefined =>
  listAt(holder, 'conditions').find((condition) => condition.type === type);

/** True for a Job that Kubernetes deletes some time after it has finished. */
export const deletesItself = (object: Tree): boolean =>
  typeOf(identityOf(object)) === JOB && valueAt(object, 'spec', 'ttlSecondsAfterFinished') !== undefined;

/** True for a Job that has completed or failed. */
export const hasFinished = (job: Tree): boolean =>
  ['Complete', 'Failed'].some((type) => conditionOf(job.status, type)?.status === 'True');

export const explain = (condition: Tree | undefined): string =>
  ['reason', 'message'].flatMap((key) => textAt(condition, key) || []).join(': ');

/** Judges a live object by the rule of its kind, or by `rule`. */
export function readinessOf(object: Tree, rule?: ReadyWhen): Readiness {
  if (isTerminating(object) && !(deletesItself(object) && hasFinished(object))) return waiting('it is being deleted');
  const observed = numberAt(object, 'status', 'observedGeneration');
  const type = typeOf(identityOf(object));
  // A workload with no observed generation has not been seen yet. Other kinds may never report one.
  const seen = observed ?? (type.endsWith('.apps') ? 0 : Infinity);
  const isBehind = seen < (numberAt(object, 'metadata', 'generation') ?? 0);
  if (isBehind && type !== 'Pod') return waiting('its controller has not seen this version yet');
  if (type === 'Pod' && phaseOf(object) === 'Failed' && rule?.equals !== 'Failed') return failed('it has failed');
  return rule ? byRule(object, rule) : (RULES[type] ?? byConvention)(object);
}

function byRule(object: Tree, { condition, path, equals }: ReadyWhen): Readiness {
  const met = condition === undefined ? READY : byCondition(object, condition);
  if (met !== READY || path === undefined) return met;
  const value = asText(valueAt(object, ...(parsePath(path) ?? [])) ?? null);
  if (equals === undefined) return ['', '[]', '{}'].includes(value) ? waiting(`${path} has no value yet`) : READY;
  return value === asText(equals) ? READY : waiting(`${path} is not ${asText(equals)} yet`);
}

function byCondition(object: Tree, type: string): Readiness {
  const condition = conditionOf(object.status, type);
  if (condition?.status === 'True' && isCurrent(condition, object)) return READY;
  return waiting(explain(condition?.status === 'True' ? undefined : condition) || `it is not ${type} yet`);
}

const isCurrent = (condition: Tree, object: Tree): boolean =>
  (numberAt(condition, 'observedGeneration') ?? Infinity) >= (numberAt(object, 'metadata', 'generation') ?? 0);

/** The default rule: ready once it exists, or if it has a Ready condition, once that is true. */
function byConvention(object: Tree): Readiness {
  return conditionOf(object.status, 'Ready') ? byCondition(object, 'Ready') : READY;
}

/** Ready once each of these fields of the status has reached `wanted`. */
function byCounts(object: Tree, wanted: number, fields: Record<string, string>): Readiness {
  for (const [field, word] of Object.entries(fields)) {
    const reached = numberAt(object, 'status', field) ?? 0;
    if (reached < wanted) return waiting(`${reached} of ${wanted} pods are ${word}`);
  }
  return READY;
}

const replicasOf = (object: Tree): number => numberAt(object, 'spec', 'replicas') ?? 1;

const updatesItself = (object: Tree): boolean => textAt(object, 'spec', 'updateStrategy', 'type') !== 'OnDelete';

function deployment(object: Tree): Readiness {
  if (valueAt(object, 'spec', 'paused') === true) return { ...READY, reason: 'its rollout is paused' };
  const wanted = replicasOf(object);
  const old = (numberAt(object, 'status', 'replicas') ?? 0) - (numberAt(object, 'status', 'updatedReplicas') ?? 0);
  const progress = byCounts(object, wanted, { updatedReplicas: 'updated', availableReplicas: 'available' });
  const current = progress === READY && old > 0 ? waiting('old pods are still running') : progress;
  if (current === READY) return READY;
  const failure = conditionOf(object.status, 'ReplicaFailure');
  const reason = failure?.status === 'True' ? explain(failure) : (current.reason ?? '');
  const isLate = conditionOf(object.status, 'Progressing')?.reason === 'ProgressDeadlineExceeded';
  return isLate ? failed(`its rollout has made no progress: ${reason}`) : waiting(reason);
}

function statefulSet(object: Tree): Readiness {
  const wanted = replicasOf(object);
  const held = numberAt(object, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0;
  const updated = byCounts(object, updatesItself(object) ? wanted - held : 0, { updatedReplicas: 'updated' });
  if (updated !== READY) return updated;
  if ((numberAt(object, 'status', 'replicas') ?? 0) > wanted) return waiting('spare pods are still running');
  return byCounts(object, wanted, { availableReplicas: 'available' });
}

function job(object: Tree): Readiness {
  const failure = conditionOf(object.status, 'Failed');
  if (failure?.status === 'True') return failed(explain(failure));
  if (valueAt(object, 'spec', 'suspend') === true) return { ...READY, reason: 'it is suspended' };
  return conditionOf(object.status, 'Complete')?.status === 'True' ? READY : waiting('it has not completed yet');
}

function httpRoute(object: Tree): Readiness {
  const refusal = listAt(object, 'status', 'parents')
    .flatMap((parent) => ['Accepted', 'ResolvedRefs'].map((type) => conditionOf(parent, type) ?? {}))
    .find((condition) => condition.status === 'False' && isCurrent(condition, object));
  return refusal ? waiting(explain(refusal)) : READY;
}

const phaseOf = (object: Tree): string | undefined => textAt(object, 'status', 'phase');

const RULES: Record<string, (object: Tree) => Readiness> = {
  'Deployment.apps': deployment,
  'StatefulSet.apps': statefulSet,
  'ReplicaSet.apps': (object) => byCounts(object, replicasOf(object), { availableReplicas: 'available' }),
  'DaemonSet.apps': (object) =>
    byCounts(object, numberAt(object, 'status', 'desiredNumberScheduled') ?? 0, {
      ...(updatesItself(object) && { updatedNumberScheduled: 'updated' }),
      numberAvailable: 'available',
    }),
  [JOB]: job,
  Pod: (object) => {
    const isUp = phaseOf(object) === 'Succeeded' || conditionOf(object.status, 'Ready')?.status === 'True';
    return isUp ? READY : waiting('it is not running and ready yet');
  },
  Service: (object) => {
    const lacksAddress =
      textAt(object, 'spec', 'type') === 'LoadBalancer' &&
      listAt(object, 'status', 'loadBalancer', 'ingress').length === 0;
    return lacksAddress ? waiting('its load balancer has no address yet') : READY;
  },
  // An unbound claim counts as ready. Many classes bind one only once a pod uses it, and that pod waits for the claim.
  PersistentVolumeClaim: (object) => {
    if (phaseOf(object) === 'Lost') return failed('its volume is lost');
    return phaseOf(object) === 'Bound' ? READY : { ...READY, reason: 'it is not bound yet' };
  },
  PersistentVolume: (object) =>
    phaseOf(object) === 'Failed' ? failed(explain(object.status as Tree) || 'it has failed') : READY,
  [DEFINITION]: (object) => {
    const names = conditionOf(object.status, 'NamesAccepted');
    return names?.status === 'False' ? failed(explain(names)) : byCondition(object, 'Established');
  },
  'APIService.apiregistration.k8s.io': (object) => byCondition(object, 'Available'),
  'HTTPRoute.gateway.networking.k8s.io': httpRoute,
};
