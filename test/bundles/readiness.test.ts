import { expect, test } from 'vitest';
import { readinessOf } from '../../src/bundles/kubernetes/readiness.js';

const VERSIONS = { Job: 'batch/v1', Pod: 'v1', Service: 'v1', PersistentVolumeClaim: 'v1', Widget: 'example.com/v1' };
const object = (kind, spec, status) => ({
  apiVersion: VERSIONS[kind] ?? 'apps/v1',
  kind,
  metadata: { name: 'a', generation: 2 },
  spec,
  status: { observedGeneration: 2, ...status },
});
const condition = (type, status, more = {}) => ({ conditions: [{ type, status, ...more }] });
const counts = (replicas, updatedReplicas, availableReplicas) => ({ replicas, updatedReplicas, availableReplicas });
const late = condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' });
const partition = { replicas: 3, updateStrategy: { rollingUpdate: { partition: 2 } } };

test.each([
  ['Deployment', 'ready', { replicas: 2 }, counts(2, 2, 2)],
  ['Deployment', 'in progress', { replicas: 2 }, { ...counts(2, 2, 2), observedGeneration: 1 }],
  ['Deployment', 'in progress', { replicas: 2 }, counts(3, 2, 2)],
  ['Deployment', 'in progress', { replicas: 2 }, counts(2, 2, 1)],
  ['Deployment', 'error', { replicas: 2 }, { ...counts(3, 1, 2), ...late }],
  ['Deployment', 'in progress', { replicas: 2 }, { ...counts(3, 1, 2), ...late, observedGeneration: 1 }],
  ['StatefulSet', 'in progress', { replicas: 3 }, counts(3, 1, 3)],
  ['StatefulSet', 'ready', partition, counts(3, 1, 3)],
  ['StatefulSet', 'ready', { replicas: 3, updateStrategy: { type: 'OnDelete' } }, counts(3, 0, 3)],
  ['DaemonSet', 'in progress', {}, { desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2 }],
  ['DaemonSet', 'ready', {}, { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 }],
  ['DaemonSet', 'in progress', {}, { desiredNumberScheduled: 0, observedGeneration: undefined }],
  ['Job', 'in progress', {}, { active: 1 }],
  ['Job', 'ready', {}, condition('Complete', 'True')],
  ['Job', 'error', {}, condition('Failed', 'True', { reason: 'BackoffLimitExceeded' })],
  ['Pod', 'in progress', {}, { phase: 'Running', ...condition('Ready', 'False') }],
  ['Pod', 'ready', {}, { phase: 'Succeeded' }],
  ['Pod', 'error', {}, { phase: 'Failed' }],
  ['Service', 'in progress', { type: 'LoadBalancer' }, { loadBalancer: {} }],
  ['Service', 'ready', { type: 'LoadBalancer' }, { loadBalancer: { ingress: [{ ip: '203.0.113.1' }] } }],
  ['PersistentVolumeClaim', 'ready', {}, { phase: 'Pending' }],
  ['Widget', 'ready', {}, {}],
  ['Widget', 'in progress', {}, condition('Ready', 'False')],
  ['Widget', 'in progress', {}, condition('Ready', 'True', { observedGeneration: 1 })],
])('a %s is %s with %j and %j', (kind, state, spec, status) => {
  expect(readinessOf(object(kind, spec, status)).state).toBe(state);
});

test('ready_when takes the place of the rule for its kind', () => {
  const widget = object('Widget', {}, { size: 3, ...condition('Synced', 'False', { message: 'no quota' }) });
  expect(readinessOf(widget, { condition: 'Synced' })).toEqual({ state: 'in progress', reason: 'no quota' });
  expect(readinessOf(widget, { path: 'status.size', equals: '3' }).state).toBe('ready');
  expect(readinessOf(widget, { path: 'status.url' }).state).toBe('in progress');
});
