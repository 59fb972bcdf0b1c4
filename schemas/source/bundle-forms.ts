import Type, { type Static, type TProperties } from 'typebox';
import {
  claim,
  dataKey,
  dnsLabel,
  pod,
  portOr,
  portOrName,
  protocol,
  storage,
  textMap,
  textOr,
  whole,
} from './bundle-parts.js';
import {
  anyMap,
  closed,
  duration,
  flag,
  mapOf,
  matching,
  name,
  oneOf,
  optional,
  port,
  text,
  texts,
} from './definitions.js';

const readyWhen = closed(
  optional({
    condition: text('A condition of its status that must be True'),
    path: text('A field that must have a value, such as status.phase'),
    equals: Type.Unsafe<string | number | boolean>({ type: 'string', description: 'The value that `path` must have' }),
  }),
  'When it counts as ready, in place of the rule for its kind',
);

const placed = optional({
  namespace: text("Default: the bundle's"),
  needs: texts('Resources or nested bundles that must be ready first'),
});

const awaited = {
  ...placed,
  ...optional({ ready_when: readyWhen, timeout: duration("How long it may take to be ready. Default: the bundle's") }),
};

const checked = { ...awaited, ...optional({ check_schema: flag('False leaves unknown fields to the cluster') }) };

export const common = {
  ...checked,
  ...optional({
    name: text('Default: its key, after those of the bundles that it is nested in'),
    labels: textMap('Labels of the object'),
    annotations: textMap('Annotations of the object'),
    external: Type.Unsafe<false>({ type: 'boolean', description: 'True names something that exists already' }),
    manifest: anyMap("Merged last, at the object's root"),
  }),
};

const form = <const Kind extends string, Own extends TProperties>(
  kind: Kind,
  own: Own,
): Type.TObject<{ kind: Type.TUnsafe<Kind> } & typeof common & Own> =>
  closed({ kind: oneOf([kind], 'The kind'), ...common, ...own }, `The short form of a ${kind}`);

const data = optional({
  data: textMap('Key → text', dataKey),
  files: textMap("Key → a file, from the infra's folder", dataKey),
  immutable: flag('True forbids changes'),
});

const rule = closed(
  {
    verbs: Type.Array(Type.String(), { minItems: 1, description: 'Such as get, list, watch, or "*"' }),
    ...optional({
      resources: texts('Kinds, such as Pod or Pod/log; PLURAL.GROUP for a custom kind'),
      names: texts('Only the objects of these names'),
      urls: texts('ClusterRole only: paths that are no resource, such as /metrics'),
    }),
  },
  'What is allowed',
);

const role = { rules: Type.Array(rule, { description: 'What is allowed' }) };

const subject = closed(optional({ user: text('A user'), group: text('A group') }), 'A ServiceAccount, user or group');

const binding = {
  role: text('A Role or ClusterRole'),
  subjects: Type.Array(textOr(subject), { description: 'Who gets it' }),
};

const share = (description: string): Type.TUnsafe<string | number> =>
  Type.Unsafe({
    type: ['string', 'integer'],
    minimum: 0,
    pattern: '^\\d+%$',
    patternErrorMessage: 'a count or a percentage, such as 1 or 25%',
    description,
  });

const surge = optional({
  maxUnavailable: share('How many pods may be down during an update'),
  maxSurge: share('How many extra pods may run during an update'),
});

const strategy = <const Other extends string, Options extends TProperties>(
  other: Other,
  options: Options,
): Type.TObject<{ type: Type.TOptional<Type.TUnsafe<'RollingUpdate' | Other>> } & Options> =>
  closed(
    { type: Type.Optional(oneOf(['RollingUpdate', other], 'Default: RollingUpdate')), ...options },
    'How pods are replaced',
  );

const replicas = whole('How many pods. Without it, an autoscaler may decide');

const job = {
  ...pod,
  ...optional({
    restartPolicy: oneOf(['Never', 'OnFailure'], 'Default: Never'),
    backoffLimit: whole('How often it is tried again'),
    completions: whole('How many pods must succeed'),
    parallelism: whole('How many pods run at once'),
    activeDeadlineSeconds: whole('How long it may run', 1),
  }),
};

const servicePort = closed(
  {
    port: port('The port of the Service'),
    ...optional({
      target: portOrName("The pod's port. Default: the one of the same name"),
      nodePort: port('The port on each node'),
      protocol,
    }),
  },
  'A port',
);

const route = closed(
  {
    service: text('A Service'),
    ...optional({
      port: portOrName('Its port. Default: its only one'),
      path: matching('^/', 'a path that starts with /', 'Default: /'),
      exact: flag('True matches the whole path; otherwise it is a prefix'),
    }),
  },
  'Where requests go',
);

const host = matching(
  '^(\\*\\.)?[a-z0-9]([a-z0-9-]*[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$',
  'a DNS name in lower case, which may start with *.',
  'A host name',
);

const routing = {
  routes: Type.Array(route, { minItems: 1, description: 'Paths and their Services' }),
  hosts: Type.Optional(Type.Array(host, { description: 'Default: any' })),
};

export const shortForms = {
  Namespace: form('Namespace', {}),
  ConfigMap: form('ConfigMap', data),
  Secret: form('Secret', { ...data, ...optional({ type: text('Default: Opaque') }) }),
  ServiceAccount: form(
    'ServiceAccount',
    optional({
      automountToken: flag('False keeps its token out of pods'),
      imagePullSecrets: texts('Secrets for pulling images'),
    }),
  ),
  Role: form('Role', role),
  ClusterRole: form('ClusterRole', role),
  RoleBinding: form('RoleBinding', binding),
  ClusterRoleBinding: form('ClusterRoleBinding', binding),
  Pod: form('Pod', {
    ...pod,
    ...optional({ restartPolicy: oneOf(['Always', 'OnFailure', 'Never'], 'Default: Always') }),
  }),
  Deployment: form('Deployment', { ...pod, ...optional({ replicas, strategy: strategy('Recreate', surge) }) }),
  StatefulSet: form('StatefulSet', {
    ...pod,
    ...optional({
      replicas,
      strategy: strategy('OnDelete', optional({ partition: whole('Only pods from this number on are updated') })),
      service: text('The headless Service that gives the pods their DNS names'),
      claims: mapOf(claim, 'Claims that each pod gets', dnsLabel),
      podManagementPolicy: oneOf(['OrderedReady', 'Parallel'], 'Default: OrderedReady'),
    }),
  }),
  DaemonSet: form('DaemonSet', { ...pod, ...optional({ strategy: strategy('OnDelete', surge) }) }),
  Job: form('Job', job),
  CronJob: form('CronJob', {
    ...job,
    schedule: text('Five cron fields, or a word such as @daily'),
    ...optional({
      timeZone: text("Such as Europe/Zurich. Default: the control plane's"),
      concurrencyPolicy: oneOf(['Allow', 'Forbid', 'Replace'], 'When the last run is still going. Default: Allow'),
      suspend: flag('True starts no more runs'),
    }),
  }),
  Service: form(
    'Service',
    optional({
      target: text('The workload or Pod that answers'),
      ports: mapOf(portOr(servicePort), "Default: the target's named ports", dnsLabel),
      type: oneOf(['ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName'], 'Default: ClusterIP'),
      headless: flag('True gives it no cluster IP'),
      externalName: text('The DNS name that it stands for'),
    }),
  ),
  Ingress: form('Ingress', {
    ...routing,
    ...optional({ className: text('The IngressClass'), tls: text('A Secret with the certificate of the hosts') }),
  }),
  HTTPRoute: form('HTTPRoute', {
    ...routing,
    gateway: text('A Gateway'),
    ...optional({ listener: text("One of the gateway's listeners. Default: all") }),
  }),
  PersistentVolume: form('PersistentVolume', {
    ...storage,
    source: anyMap('A volume source as in Kubernetes, such as `local: { path: /mnt/a }`'),
    ...optional({
      node: text('The node that has it'),
      reclaimPolicy: oneOf(['Retain', 'Delete'], 'What becomes of the data after its claim. Default: Retain'),
    }),
  }),
  PersistentVolumeClaim: form('PersistentVolumeClaim', {
    ...storage,
    ...optional({ volume: text('A PersistentVolume to bind to') }),
  }),
};

const remoteChart = closed(
  {
    repository: matching('^(https?|oci)://[^@\\s]+$', 'an https:// or oci:// URL, with no password', 'Where it is'),
    name: matching('^\\w[\\w.-]*$', 'letters, digits, dots, dashes or underscores', 'Its name there'),
    version: text('A version, or a range such as ^1.2.0. provisioning.lock pins it'),
  },
  "A folder or a .tgz file, from the infra's folder, or a chart in a repository",
);

/** Told apart by the key of the same name. */
export const otherForms = {
  external: closed(
    {
      external: Type.Unsafe<true>({ type: 'boolean', description: 'It exists already, and is never changed' }),
      kind: text('Its kind'),
      ...optional({ apiVersion: text('Needed for a custom kind'), name: text('Default: its key') }),
      ...awaited,
    },
    'Something that exists already',
  ),
  object: closed({ object: anyMap('Any object, as it is'), ...checked }, 'An object in full'),
  file: closed(
    { file: text("A YAML or JSON file of objects, or a folder of such files, from the infra's folder"), ...checked },
    'A file',
  ),
  kustomize: closed(
    { kustomize: text("A folder with a kustomization.yaml, from the infra's folder"), ...checked },
    'A kustomization',
  ),
  chart: closed(
    {
      chart: textOr(remoteChart),
      ...placed,
      ...optional({
        values: anyMap("Merged over the chart's own values"),
        name: text('The name of the release. Default: its key, after those of the bundles that it is nested in'),
        timeout: duration("How long each object may take to be ready. Default: the bundle's"),
        check_schema: flag('False leaves all checks to the cluster'),
      }),
    },
    'A Helm chart',
  ),
  bundle: closed(
    { bundle: name('Another bundle'), ...optional({ with: anyMap('Its inputs') }), ...placed },
    'A nested bundle',
  ),
};

type Forms = typeof shortForms & typeof otherForms;

export type ShortKind = keyof typeof shortForms;
export type FormName = keyof Forms;
export type Form<Name extends FormName> = { [Each in Name]: Static<Forms[Each]> }[Name];
export type CommonSettings = Static<Type.TObject<typeof common>>;
export type ReadyWhen = Static<typeof readyWhen>;
export type RemoteChart = Static<typeof remoteChart>;
