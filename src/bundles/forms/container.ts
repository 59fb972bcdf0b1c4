import type { Container, Probe } from '../../../schemas/source/bundle-parts.js';
import { suggest } from '../../base/errors/suggest.js';
import { isTree, type Tree } from '../../config/yaml/tree.js';
import { mergeManifest } from '../manifest.js';
import { requestsAndLimits } from './amounts.js';
import { entries, nonEmpty, locationOfName, type Expansion } from './expansion.js';
import type { Volumes } from './volumes.js';

const CONFIGURATION = { kinds: ['ConfigMap', 'Secret'] };

/** What a variable can take from its pod, besides one label or annotation. */
const POD_FIELDS = [
  ...['metadata.name', 'metadata.namespace', 'metadata.uid', 'spec.nodeName', 'spec.serviceAccountName'],
  ...['status.hostIP', 'status.hostIPs', 'status.podIP', 'status.podIPs'],
];
const LABEL_OR_ANNOTATION = /^metadata\.(labels|annotations)\['.+'\]$/;

type Port = { name: string; containerPort: number; protocol?: string; hostPort?: number };

export function container(name: string, form: Container, volumes: Volumes, expansion: Expansion): Tree {
  const { image, imagePullPolicy, command, args, workingDir, securityContext, probes = {} } = form;
  const probe = (which: keyof typeof probes): Tree | undefined =>
    probes[which] && probeOf(probes[which], form, expansion);
  const built = {
    name,
    image,
    imagePullPolicy,
    command,
    args,
    workingDir,
    securityContext,
    ports: nonEmpty(portsOf(form)),
    env: nonEmpty(variablesOf(form, expansion)),
    envFrom: nonEmpty(variableSourcesOf(form, expansion)),
    volumeMounts: volumes.mountsOf(form),
    volumeDevices: volumes.devicesOf(form),
    resources: requestsAndLimits(form.resources, expansion),
    startupProbe: probe('startup'),
    readinessProbe: probe('readiness'),
    livenessProbe: probe('liveness'),
  };
  return mergeManifest(built, form.manifest);
}

export function portsOf({ ports }: Container): Port[] {
  return entries(ports).map(([name, port]) =>
    isTree(port)
      ? { name, containerPort: port.port, protocol: port.protocol, hostPort: port.hostPort }
      : { name, containerPort: port },
  );
}

function variablesOf({ env = {} }: Container, expansion: Expansion): Tree[] {
  return entries(env).map(([name, variable]) => {
    if (!isTree(variable)) return { name, value: variable };
    const { from, field, key = name, optional } = variable;
    if (Boolean(from) === Boolean(field))
      expansion.fail('invalid_value', `${name} needs either "from" or "field"`, [env, name]);
    if (typeof field === 'string' && !POD_FIELDS.includes(field) && !LABEL_OR_ANNOTATION.test(field)) {
      const message = `a variable cannot take the field ${field}`;
      expansion.fail('invalid_value', message, [variable, 'field'], suggest(field, POD_FIELDS));
    }
    if (field) return { name, valueFrom: { fieldRef: { fieldPath: field } } };
    const source = expansion.use([variable, 'from'], CONFIGURATION);
    if (!source) return { name };
    if (!optional) expansion.requireKey(source, key, [variable, 'key']);
    const selector = source.identity.kind === 'Secret' ? 'secretKeyRef' : 'configMapKeyRef';
    return { name, valueFrom: { [selector]: { name: source.identity.name, key, optional } } };
  });
}

function variableSourcesOf({ envFrom = [] }: Container, expansion: Expansion): Tree[] {
  return envFrom.map((entry, index) => {
    const source = expansion.use(locationOfName(envFrom, index, 'from'), CONFIGURATION)?.identity;
    const { prefix, optional }: Tree = isTree(entry) ? entry : {};
    return { prefix, [source?.kind === 'Secret' ? 'secretRef' : 'configMapRef']: { name: source?.name, optional } };
  });
}

function probeOf(probe: Probe, form: Container, expansion: Expansion): Tree | undefined {
  const { http, path = '/', scheme, tcp, grpc, command, ...timing } = probe;
  const [method, second] = (['http', 'tcp', 'grpc', 'command'] as const).filter((key) => probe[key] !== undefined);
  if (method === undefined || second !== undefined) {
    if (method === undefined && expansion.isFormPartial) return undefined;
    return expansion.fail('invalid_value', 'a probe needs one of http, tcp, grpc or command', [probe, second ?? '']);
  }
  if (method === 'command') return { exec: { command }, ...timing };
  const port = probe[method];
  const ports = portsOf(form);
  const named = ports.find(({ name }) => name === port);
  if (typeof port === 'string' && !named && !expansion.isFormPartial) {
    const names = ports.map(({ name }) => name);
    return expansion.fail('unknown_port', `the container has no port "${port}"`, [probe, method], suggest(port, names));
  }
  if (method === 'http') return { httpGet: { path, port, scheme }, ...timing };
  if (method === 'tcp') return { tcpSocket: { port }, ...timing };
  // Use the port's number, since a gRPC probe takes no name.
  return { grpc: { port: named?.containerPort ?? port }, ...timing };
}
