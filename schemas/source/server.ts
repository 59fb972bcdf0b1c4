import Type, { type Static } from 'typebox';
import { clusterEntry, taskservEntry } from './cluster.js';
import {
  address,
  closed,
  duration,
  flag,
  hostname,
  mapOf,
  matching,
  name,
  nameOr,
  oneOf,
  optional,
  port,
  presence,
  text,
  texts,
} from './definitions.js';

const ssh = closed(
  optional({
    user: matching('^[^\\s-][^\\s]*$', 'a login name', 'The login. `PROVISIONING_SSH_USER` overrides it'),
    port: port('Default: 22, or what the SSH configuration says'),
    key: text('Path of a private key. `PROVISIONING_SSH_KEY` (a path or the text) overrides it'),
    private_key: text("A private key's text, usually from a reference"),
    passphrase: text('For an encrypted key, usually from a reference'),
    bastion: text('A server of this infra, or `[USER@]HOST[:PORT]`, through which this server is reached'),
    transport: oneOf(['auto', 'ssh2', 'openssh'], "`openssh` connects through the system's `ssh`"),
    host_key: text("The server's public host key, or its SHA256 fingerprint"),
    host_key_checking: oneOf(['accept-new', 'strict'], '`strict` refuses a host key that is not known yet'),
  }),
  'How to log in. These win over the SSH configuration',
);

const firewallRule = closed(
  optional({
    port: Type.Unsafe<string | number>({
      type: ['string', 'integer'],
      minimum: 1,
      maximum: 65535,
      pattern: '^\\d{1,5}(-\\d{1,5})?$',
      patternErrorMessage: 'a port or a range, such as 443 or 60000-61000',
      description: 'A port or a range',
    }),
    protocol: oneOf(['tcp', 'udp', 'icmp'], 'Default: tcp'),
    from: texts('Address ranges that may come in. Default: anywhere'),
  }),
  'Traffic that may come in on the public side',
);

const storage = closed(
  {
    name: name('Unique on this server'),
    size_gb: Type.Integer({ minimum: 1, description: 'Its size' }),
    ...optional({
      filesystem: oneOf(['ext4', 'xfs'], 'What the `storage` taskserv formats an empty volume with'),
      mount_path: text('Where the `storage` taskserv mounts it'),
    }),
  },
  'A volume, which outlives its server',
);

/** The server keys that tell a provider what to create. */
const machineKeys = {
  zone: text("The provider's name for the place"),
  plan: text("The provider's name for the size"),
  image: text('The operating system. Counts only at creation'),
  root_size_gb: Type.Integer({ minimum: 1, description: 'The size of the root disk' }),
  public_ip: flag('False gives it no public address. Default: true'),
  user_data: text('For cloud-init. Counts only at creation'),
  ssh_keys: texts("Public keys let in at creation, besides the operator's own"),
  firewall: Type.Array(firewallRule, { description: 'Inbound rules for the public side; the rest is refused' }),
  storages: Type.Array(storage, { description: 'Volumes to attach' }),
};

const serverKeys = optional({
  provider: name('An account under `providers`, or a type of provider. Default: `local`'),
  network_public_ip: address('Static servers only: an address or a DNS name'),
  network_private_ip: address('Its address on the private network'),
  labels: mapOf(Type.String(), 'For selecting servers, and for templates'),
  ssh,
  sudo: Type.Unsafe<boolean | 'sudo' | 'doas'>({
    type: ['boolean', 'string'],
    enum: [true, false, 'sudo', 'doas'],
    description: 'Whether scripts run as root. Default: true, unless the user is root or the provider is `local`',
  }),
  sudo_password: text('For a sudo that asks, usually from a reference'),
  running_timeout: duration('The deadline for becoming ready. Default: 5m, or 15m on `qemu`'),
  clean_created_clusters: flag('False keeps the rendered files of clusters. Default: true'),
  clean_created_taskservs: flag('The same for taskservs. Default: as `clean_created_clusters`'),
  state_dir: matching(
    '^(/|~/)[^\\n]*$',
    'an absolute path, or one that starts with ~/',
    'Where the server keeps its records. Default: /var/lib/provisioning with root, else ~/.local/state/provisioning',
  ),
  state: presence,
  maintenance: flag('True leaves the server alone, and counts it as unavailable'),
  protect: flag('True refuses its deletion'),
  taskservs: Type.Array(nameOr(taskservEntry), { description: 'Installed in this order' }),
  clusters: Type.Array(nameOr(clusterEntry), { description: 'Installed in this order, after the taskservs' }),
  ...machineKeys,
});

export const defaults = closed(serverKeys, 'Any server key, for all servers. Maps merge; other values are replaced');

const ownKeys = {
  renamed_from: Type.Optional(hostname('Its former name. It keeps that machine, with its volumes and records')),
  ...serverKeys,
};

export const server = closed({ hostname: hostname('Its name, unique in the infra'), ...ownKeys }, 'One server');

/** Loading turns a map into the list. */
export const servers = Type.Unsafe<Static<typeof server>[]>({
  type: ['array', 'object'],
  items: server,
  propertyNames: hostname('Its name, unique in the infra'),
  additionalProperties: {
    ...closed(ownKeys, 'One server. `null` drops an inherited one'),
    type: ['object', 'null'],
  },
  description: 'The servers: a list, or a map by hostname, which merges across `extends`',
});

export type ServerSettings = Static<typeof server>;
export type SshSettings = Static<typeof ssh>;
