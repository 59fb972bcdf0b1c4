import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { hasCode } from '../../base/errors/error.js';
import { asText } from '../../config/references/deferred.js';
import type { Tree } from '../../config/yaml/tree.js';
import type { Api } from './api.js';
import { identityOf, listAt, numberAt, textAt, treeAt, typeOf, uidOf } from './object.js';
import { containersOf, podOf } from './pods.js';
import { conditionOf, explain, isTerminating, readinessOf, type Readiness } from './readiness.js';

const POD = { apiVersion: 'v1', kind: 'Pod', plural: 'pods', namespaced: true };
const EVENT = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };

const STARTING = ['ContainerCreating', 'PodInitializing'];
/** Reasons that no amount of waiting will fix. */
const FATAL = ['InvalidImageName', 'ErrImageNeverPull'];

/** An object's readiness. For a workload it adds what holds up a pod, since its own status only counts pods. */
export async function judge(api: Api, object: Tree, rule: ReadyWhen | undefined): Promise<Readiness> {
  const readiness = readinessOf(object, rule);
  if (readiness.state === 'ready') return readiness;
  const identity = identityOf(object);
  const images = containersOf(podOf(identity, object)).map(({ image }) => image);
  const labels = Object.entries(treeAt(object, 'spec', 'selector', 'matchLabels')).map(
    ([key, value]) => `${key}=${asText(value)}`,
  );
  if (images.length === 0 || (labels.length === 0 && typeOf(identity) !== 'Pod')) return readiness;
  try {
    const pods =
      labels.length === 0 ? [object] : await api.list(POD, { namespace: identity.namespace, labels: labels.join(',') });
    // Ignore pods with other images. They are being replaced, and this version may fix their trouble.
    const [pod] = pods
      .filter((each) => !isTerminating(each) && textAt(each, 'status', 'phase') !== 'Succeeded')
      .filter((each) => conditionOf(each.status, 'Ready')?.status !== 'True')
      .filter((each) => images.every((image) => containersOf(each).some((container) => container.image === image)))
      .sort((a, b) => createdAt(b).localeCompare(createdAt(a)));
    const trouble = troubleOf(pod ?? {}) ?? (await lastWarning(api, pod ?? object));
    if (!trouble) return readiness;
    const state = FATAL.some((reason) => trouble.includes(`: ${reason}`)) ? 'error' : readiness.state;
    return { state, reason: `${readiness.reason}; ${pod ? `pod ${identityOf(pod).name}: ` : ''}${trouble}` };
  } catch (error) {
    if (hasCode(error, 'kubernetes_forbidden')) return readiness;
    throw error;
  }
}

const createdAt = (object: Tree): string => textAt(object, 'metadata', 'creationTimestamp') ?? '';

function troubleOf(pod: Tree): string | undefined {
  const scheduled = conditionOf(pod.status, 'PodScheduled');
  if (scheduled?.status === 'False') return explain(scheduled);
  const statuses = ['initContainerStatuses', 'containerStatuses'].flatMap((key) => listAt(pod, 'status', key));
  for (const status of statuses) {
    const waiting = treeAt(status, 'state', 'waiting');
    const isStuck = waiting.reason !== undefined && !STARTING.includes(asText(waiting.reason));
    const ended = treeAt(status, isStuck ? 'lastState' : 'state', 'terminated');
    const code = numberAt(ended, 'exitCode');
    let cause = code ? `exited with ${code} (${explain(ended)})` : undefined;
    if (isStuck) cause = cause ? `${asText(waiting.reason)}: it ${cause}` : explain(waiting);
    if (cause) return `container ${asText(status.name)}: ${cause}`;
  }
  return explain(treeAt(pod, 'status')) || undefined;
}

/** The object's latest warning event. A failed mount, a failing probe and a refused pod show nowhere else. */
async function lastWarning(api: Api, object: Tree): Promise<string | undefined> {
  const fields = `type=Warning,involvedObject.uid=${uidOf(object)}`;
  const events = await api.list(EVENT, { namespace: identityOf(object).namespace, fields });
  const seenAt = (event: Tree): string => textAt(event, 'lastTimestamp') ?? createdAt(event);
  return explain(events.sort((a, b) => seenAt(a).localeCompare(seenAt(b))).at(-1)) || undefined;
}
