// The rules of Kubernetes that its schemas do not hold, and that people often break. The cluster refuses each of these.
import { childOf, entriesOf, valueAt, type Key, type Tree } from '../../config/yaml/tree.js';
import { DEFINITION, listAt, numberAt, textAt, treeAt, typeOf, type ObjectRef } from './object.js';
import { containersOf, podOf, ROLLING_KINDS } from './pods.js';
import { parseQuantity } from './quantity.js';
import { scheduleError } from './schedule.js';

/** What is wrong, and the map and key where it is written. */
type Broken = [message: string, holder: object, key: Key];
type Rule = (object: Tree) => Iterable<Broken>;

const PROBES = ['startupProbe', 'readinessProbe', 'livenessProbe'];
const PROBE_METHODS = ['exec', 'httpGet', 'tcpSocket', 'grpc'];
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;

export function* brokenRules(identity: ObjectRef, object: Tree): Generator<Broken> {
  const type = typeOf(identity);
  const pod = podOf(identity, object);
  if ('spec' in pod) yield* podRules(type, pod);
  if (ROLLING_KINDS.includes(type)) yield* selectorRule(object);
  yield* RULES[type]?.(object) ?? [];
}

function* podRules(type: string, pod: Tree): Generator<Broken> {
  const spec = treeAt(pod, 'spec');
  const containers = containersOf(pod);
  yield* repeated('containers are named', containers, 'name');
  for (const container of containers) yield* containerRules(container);
  const policy = spec.restartPolicy ?? 'Always';
  if (type.endsWith('.batch') && policy === 'Always') {
    yield ["a Job's pod needs the restartPolicy Never or OnFailure", spec, 'restartPolicy'];
  }
  if (type.endsWith('.apps') && policy !== 'Always') {
    yield ['its pods can have no restartPolicy but Always', spec, 'restartPolicy'];
  }
  // A webhook may give a Pod its images and volumes.
  if (type === 'Pod') return;
  for (const container of containers.filter(({ image }) => !image))
    yield ['a container needs an image', container, 'image'];
  // A StatefulSet's pods get further volumes from its claims.
  if (type === 'StatefulSet.apps') return;
  const volumes = listAt(spec, 'volumes').map(({ name }) => name);
  for (const mount of containers.flatMap((container) => listAt(container, 'volumeMounts'))) {
    if (typeof mount.name === 'string' && !volumes.includes(mount.name)) {
      yield [`the pod has no volume "${mount.name}"`, mount, 'name'];
    }
  }
}

function* containerRules(container: Tree): Generator<Broken> {
  for (const port of listAt(container, 'ports')) {
    yield* portRule(port, 'containerPort');
    const name = textAt(port, 'name') ?? '';
    if (name.length > 15) yield [`the port's name "${name}" is over 15 characters long`, port, 'name'];
  }
  for (const variable of listAt(container, 'env')) {
    if (variable.value && variable.valueFrom)
      yield ['a variable cannot have both value and valueFrom', variable, 'valueFrom'];
  }
  for (const probe of PROBES.filter((key) => key in container)) {
    if (PROBE_METHODS.filter((method) => method in treeAt(container, probe)).length !== 1) {
      yield [`${probe} needs just one of ${PROBE_METHODS.join(', ')}`, container, probe];
    }
  }
  const requests = treeAt(container, 'resources', 'requests');
  for (const [resource, request] of Object.entries(requests)) {
    const limit = valueAt(container, 'resources', 'limits', resource);
    if (amountOf(request) > amountOf(limit))
      yield [`the request for ${resource} is above its limit`, requests, resource];
  }
}

/** NaN for what is missing, so that every comparison with it is false. */
const amountOf = (value: unknown): number =>
  typeof value === 'string' || typeof value === 'number' ? (parseQuantity(String(value)) ?? NaN) : NaN;

function* selectorRule(object: Tree): Generator<Broken> {
  const selector = treeAt(object, 'spec', 'selector', 'matchLabels');
  const labels = valueAt(object, 'spec', 'template', 'metadata', 'labels');
  for (const [key, value] of Object.entries(selector)) {
    if (childOf(labels, key) !== value) {
      yield [`its selector wants the label ${key}=${String(value)}, which its pods lack`, selector, key];
    }
  }
}

function* portRule(holder: Tree, key: string): Generator<Broken> {
  const port = numberAt(holder, key);
  if (port !== undefined && (port < 1 || port > 65535)) yield [`${port} is no port`, holder, key];
}

function* repeated(what: string, items: Tree[], key: string): Generator<Broken> {
  const values = items.map((item) => textAt(item, key));
  for (const [index, item] of items.entries()) {
    const value = values[index];
    if (value && values.indexOf(value) < index) yield [`two ${what} "${value}"`, item, key];
  }
}

function* strategyRule(strategy: Tree): Generator<Broken> {
  if (['Recreate', 'OnDelete'].includes(textAt(strategy, 'type') ?? '') && 'rollingUpdate' in strategy) {
    yield ['rollingUpdate is only for the type RollingUpdate', strategy, 'rollingUpdate'];
  }
}

function* dataKeyRule(object: Tree): Generator<Broken> {
  for (const data of ['data', 'binaryData', 'stringData'].map((field) => treeAt(object, field))) {
    for (const key of Object.keys(data).filter((each) => !/^[\w.-]+$/.test(each))) {
      yield [`the key "${key}" may hold only letters, digits, dots, dashes and underscores`, data, key];
    }
  }
}

const RULES: Record<string, Rule> = {
  'Deployment.apps': (object) => strategyRule(treeAt(object, 'spec', 'strategy')),
  'StatefulSet.apps': (object) => strategyRule(treeAt(object, 'spec', 'updateStrategy')),
  ConfigMap: dataKeyRule,
  *Secret(object) {
    yield* dataKeyRule(object);
    for (const [key, value] of entriesOf(object.data)) {
      const text = typeof value === 'string' ? value.replace(/[\r\n]/g, '') : '';
      if (!BASE64.test(text) || text.length % 4 !== 0) {
        // This points at `data` itself, since the message would show the line with the value.
        yield [`data.${key} is not base64. Plain text goes under stringData`, object, 'data'];
      }
    }
  },
  *Service(object) {
    const ports = listAt(object, 'spec', 'ports');
    yield* repeated('ports are named', ports, 'name');
    for (const port of ports) {
      yield* portRule(port, 'port');
      if (ports.length > 1 && !port.name) yield ['each of several ports needs a name', port, 'name'];
    }
  },
  *'CronJob.batch'(object) {
    const schedule = textAt(object, 'spec', 'schedule');
    const fault = schedule === undefined ? undefined : scheduleError(schedule);
    if (fault) yield [`the schedule cannot be "${schedule}": ${fault}`, treeAt(object, 'spec'), 'schedule'];
  },
  *[DEFINITION](object) {
    const parts = [textAt(object, 'spec', 'names', 'plural'), textAt(object, 'spec', 'group')];
    if (!parts.includes(undefined) && textAt(object, 'metadata', 'name') !== parts.join('.')) {
      yield [`its name must be ${parts.join('.')}`, treeAt(object, 'spec'), 'names'];
    }
  },
};
