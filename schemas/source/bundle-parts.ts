import Type, { type Static, type TSchema } from 'typebox';
import { anyMap, closed, flag, mapOf, matching, oneOf, optional, port, text, texts } from './definitions.js';

type Either<Short, Full extends TSchema> = Type.TUnsafe<Short | Static<Full>>;

/** An object that has a short form as text. */
export const textOr = <Full extends Type.TObject>(full: Full): Either<string, Full> =>
  Type.Unsafe({ ...full, type: ['string', 'object'] });

/** An object that has a short form as a port number. */
export const portOr = <Full extends Type.TObject>(full: Full): Either<number, Full> =>
  Type.Unsafe({ ...full, type: ['integer', 'object'], minimum: 1, maximum: 65535 });

export const textMap = (description: string, keys?: TSchema): Type.TUnsafe<Record<string, string>> =>
  mapOf(Type.String(), description, keys);

export const whole = (description: string, minimum = 0): Type.TInteger => Type.Integer({ minimum, description });

export const quantity = (description: string): Type.TUnsafe<string | number> =>
  Type.Unsafe({ type: 'string', description });

export const portOrName = (description: string): Type.TUnsafe<string | number> =>
  Type.Unsafe({ type: ['string', 'integer'], minimum: 1, maximum: 65535, description });

export const dnsLabel = matching(
  '^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$',
  'up to 63 lower-case letters, digits or dashes, with no dash at either end',
  'A name',
);

export const dataKey = matching(
  '^(?!\\.$|\\.\\.)[\\w.-]{1,253}$',
  'letters, digits, dots, dashes or underscores',
  'A key',
);

export const protocol = oneOf(['TCP', 'UDP', 'SCTP'], 'Default: TCP');

const portName = matching(
  '^(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*$',
  'up to 15 lower-case letters, digits or single dashes, with at least one letter',
  'A port name',
);

const absolutePath = matching('^/[^:]*$', 'an absolute path without a colon', 'A path in the container');

const probe = closed(
  optional({
    http: portOrName('A port that must answer a GET of `path`'),
    path: text('Default: /'),
    scheme: oneOf(['HTTP', 'HTTPS'], 'Default: HTTP'),
    tcp: portOrName('A port that must accept a connection'),
    grpc: portOrName('A port that must pass the gRPC health check'),
    command: texts('A command that must exit with 0'),
    initialDelaySeconds: whole('The pause before the first attempt'),
    periodSeconds: whole('The pause between attempts', 1),
    timeoutSeconds: whole('How long an attempt may take', 1),
    successThreshold: whole('Successes in a row that count as healthy', 1),
    failureThreshold: whole('Failures in a row that count as unhealthy', 1),
  }),
  'One of `http`, `tcp`, `grpc` or `command`',
);

const variable = closed(
  optional({
    from: text('A ConfigMap or Secret'),
    key: text('Its key. Default: the name of the variable'),
    optional: flag('True: the key may be missing'),
    field: text('A field of the pod, such as status.podIP'),
  }),
  'Text, or where the value comes from',
);

const variableSource = closed(
  {
    from: text('A ConfigMap or Secret'),
    ...optional({ prefix: text('Put before each key'), optional: flag('True: it may be missing') }),
  },
  'A ConfigMap or Secret whose keys all become variables',
);

const mount = closed(
  {
    from: text("A ConfigMap, Secret or PersistentVolumeClaim, or one of the pod's `volumes` or `claims`"),
    ...optional({ subPath: text('One key, file or folder of it'), readOnly: flag('True forbids writing') }),
  },
  'What is mounted there',
);

const containerPort = closed(
  { port: port('Where it listens'), ...optional({ protocol, hostPort: port('Also published on the node') }) },
  'A port',
);

export const container = closed(
  {
    image: matching('^\\S+$', 'an image name, without spaces', 'The image'),
    ...optional({
      imagePullPolicy: oneOf(['Always', 'IfNotPresent', 'Never'], 'When the image is pulled'),
      command: texts("Replaces the image's entry point"),
      args: texts('Arguments of the command'),
      workingDir: text('Where the command starts'),
      ports: mapOf(portOr(containerPort), 'Named ports', portName),
      env: mapOf(textOr(variable), 'Variables', matching('^[ -<>-~]+$', 'printable ASCII without =', 'A name')),
      envFrom: Type.Array(textOr(variableSource), { description: 'ConfigMaps and Secrets to take variables from' }),
      mounts: mapOf(textOr(mount), 'Path → volume', absolutePath),
      devices: textMap('Path → a claim with `volumeMode: Block`', absolutePath),
      probes: closed(optional({ startup: probe, readiness: probe, liveness: probe }), 'Health checks'),
      resources: mapOf(quantity('`REQUEST -> LIMIT`, `REQUEST`, `-> LIMIT`, or `=BOTH`'), 'cpu, memory and others'),
      securityContext: anyMap('As in Kubernetes'),
      manifest: anyMap('Merged into this container last'),
    }),
  },
  'A container',
);

export const storage = {
  size: quantity('How much, such as 10Gi'),
  ...optional({
    storageClass: text("Default: the cluster's default class"),
    accessModes: Type.Array(oneOf(['ReadWriteOnce', 'ReadWriteOncePod', 'ReadOnlyMany', 'ReadWriteMany'], 'A mode'), {
      description: 'Default: [ReadWriteOnce]',
    }),
    volumeMode: oneOf(['Filesystem', 'Block'], 'Default: Filesystem'),
  }),
};

export const claim = closed(storage, 'A claim that each pod gets');

export const pod = {
  containers: Type.Unsafe<Record<string, Container>>({
    ...mapOf(container, 'By name', dnsLabel),
    minProperties: 1,
  }),
  ...optional({
    initContainers: mapOf(container, 'These run first, in order', dnsLabel),
    serviceAccount: text('A ServiceAccount'),
    imagePullSecrets: texts('Secrets for pulling images'),
    volumes: mapOf(anyMap('A volume source as in Kubernetes, such as `emptyDir: {}`'), 'Other volumes', dnsLabel),
    nodeSelector: textMap('Labels that the node must have'),
    tolerations: Type.Array(anyMap('As in Kubernetes'), { description: 'Taints that the pod accepts' }),
    securityContext: anyMap('As in Kubernetes'),
    podLabels: textMap('Labels of the pods'),
    podAnnotations: textMap('Annotations of the pods'),
  }),
};

export type Container = Static<typeof container>;
export type Probe = Static<typeof probe>;
export type Claim = Static<typeof claim>;
export type PodSettings = Static<Type.TObject<typeof pod>> & { restartPolicy?: string; claims?: Record<string, Claim> };
