import type { AccountSettings } from '../../schemas/source/account.js';
import type { ServerSettings } from '../../schemas/source/server.js';
import type { Operator } from '../base/operator.js';
import type { BalancerObjection, Balancers, BalancerSpec } from './balancers.js';
import type { Clock } from './clock.js';
import type { Zones } from './zones.js';

/** What a provider's module exports as its default. */
export interface ProviderType {
  traits: Traits;
  /** Finds mistakes with no network and no credentials. A value that is not known yet is listed in `unknown`. */
  check?(server: Partial<ServerSettings>, account: AccountSettings, unknown: string[]): Objection[];
  /** As `check`, for a load balancer. */
  checkBalancer?(spec: BalancerSpec, account: AccountSettings): BalancerObjection[];
  /** What a server gets for the keys that its settings leave out. */
  defaults?(account: AccountSettings): Pick<ServerSettings, 'zone' | 'plan' | 'image'>;
  open(context: ProviderContext): Provider | Promise<Provider>;
}

export interface Traits {
  /** False for servers that exist already, and are never created, started, stopped or deleted. */
  ownsServers: boolean;
  /** Scripts run on the operator's own machine, as the operator. */
  onOperatorMachine?: boolean;
  /** A new server must be given the operator's public key. */
  needsOperatorKey?: boolean;
  /** Its servers have their own kernel and disks. One is ready only once its private address is up. */
  bootsMachines?: boolean;
  /** The default of `running_timeout`, where five minutes are too short. */
  runningTimeoutMs?: number;
  /** Its accounts have `balancers`. */
  hasBalancers?: boolean;
  /** Given where its balancers have a DNS name in place of an address: a word for whose names those are. */
  balancerNames?: string;
  /** The `balancerNames` that an A record of its zones can be an alias of. */
  aliasesFor?: string;
  /** Its accounts have `zones`. */
  hasZones?: boolean;
  /** It has no servers at all. */
  isDnsOnly?: boolean;
}

export interface Objection {
  /** The server key at fault. */
  key: keyof ServerSettings;
  message: string;
  hint?: string;
}

export interface ProviderContext {
  infraName: string;
  accountName: string;
  settings: AccountSettings;
  /** The folder of the settings, from which relative paths start. */
  infraFolder?: string;
  /** The infra's `.provisioning/` folder, which is made by the first call. */
  workFolder(): string;
  /** The same path, for reading: it may not exist. */
  workPath: string;
  /** The servers that the settings put on this account. */
  declared: { hostname: string; publicIp?: string; privateIp?: string }[];
  operator: Operator;
  signal: AbortSignal;
  /** Default: the system's. */
  clock?: Clock;
}

/** A server as its provider sees it. */
export interface Machine {
  /** Differs for a server that was made again under the same hostname. */
  id: string;
  hostname: string;
  /** `pending` while it is being made, started or stopped. */
  state: 'pending' | 'running' | 'stopped' | 'unknown';
  publicIp?: string;
  publicIpv6?: string;
  privateIp?: string;
  /** What the tool keeps with the server, in the provider's labels. */
  marks: Marks;
  /** Public host keys, where the provider knows them. */
  hostKeys?: string[];
  /** The usual login of its image. */
  defaultUser?: string;
  /** Where SSH answers, if not at its address. With `keyFile`, the provider has made the whole login itself. */
  endpoint?: { host: string; port: number; user?: string; keyFile?: string };
  /** When it was made, in milliseconds since 1970. A young server may still refuse a key that is right. */
  createdAt?: number;
  /** True while steps of its creation, or of a change, are left. False if it is `pending` only on its way up or down. */
  unfinished?: boolean;
  /** Its attached `storages`, each with a device path that stays the same over reboots. */
  volumes?: { name: string; device: string }[];
}

export interface Marks {
  protect?: boolean;
  /** The SHA256 fingerprint of its host key. */
  hostKey?: string;
  /** That of a host key which was sent in its user data, until the server has replaced it by one of its own. */
  firstHostKey?: string;
  /** True from before its root disk grows until the file system has grown too. */
  growsRoot?: boolean;
  /** What asked for the server. Up to 60 letters, digits, dots, dashes or underscores, with a letter or digit at each end. */
  origin?: string;
  /** Stands for the values that may not change during its life. The same form as `origin`. */
  immutable?: string;
}

/** A server to create, with every reference resolved. */
export interface MachineSpec extends Omit<ServerSettings, 'ssh' | 'sudo_password' | 'taskservs' | 'clusters'> {
  /** The operator's public key first, if the provider needs it, then `ssh_keys`. */
  authorizedKeys: string[];
  /** The login that the settings name, if any. */
  user?: string;
  /** True unless the settings give its host key, or ask to trust the first one that it shows. */
  needsHostKey?: boolean;
  /** The clusters that it is a member of. */
  clusterNames: string[];
  /** The capabilities that its packages provide. */
  capabilities: string[];
  marks: Marks;
  /** Keys whose references are not set. They are neither checked nor compared. */
  unknown?: string[];
}

export interface ServerObjection extends Objection {
  hostname: string;
}

/** One way in which a server is not as its settings say. */
export interface Difference {
  key: string;
  from: string;
  to: string;
  needs: 'nothing' | 'restart' | 'replacement';
}

export interface Price {
  monthly: number;
  currency: string;
}

/** A volume of this infra that no server uses. */
export interface KeptVolume {
  name: string;
  hostname: string;
  sizeGb: number;
  id: string;
}

export interface Removal {
  /** Volumes are kept unless this is true. */
  deleteVolumes?: boolean;
}

/** One account. The middleware calls it, and does the waiting and caching. */
export interface Provider {
  /** Only servers that carry this infra's labels. */
  list(): Promise<Machine[]>;
  /** Makes the server, or finishes `halfMade`. It may return while the server still starts. */
  create(spec: MachineSpec, halfMade?: Machine, timeoutMs?: number): Promise<void>;
  start(machine: Machine, timeoutMs?: number): Promise<void>;
  stop(machine: Machine, timeoutMs?: number): Promise<void>;
  delete(machine: Machine, timeoutMs?: number, removal?: Removal): Promise<void>;
  /** Replaces all of its marks. */
  mark(machine: Machine, marks: Marks): Promise<void>;
  /** Removes what the servers shared, once none is left. */
  release?(removal?: Removal): Promise<void>;
  /** Checks zone, plan and image against what the provider offers. */
  checkCatalogue?(specs: MachineSpec[]): Promise<ServerObjection[]>;
  differences?(spec: MachineSpec, machine: Machine): Promise<Difference[]>;
  /** Removes differences, none of which needs a replacement. */
  update?(spec: MachineSpec, machine: Machine, differences: Difference[], timeoutMs: number): Promise<void>;
  price?(spec: MachineSpec): Promise<Price | undefined>;
  /** Puts this infra's labels on a server that exists already. */
  adopt?(spec: MachineSpec, id: string): Promise<void>;
  /**
   * Gives the machine, and all that is kept under its hostname, the hostname of `spec`. It is not restarted.
   * Until the last write it is listed under its old hostname, so that another call can finish the job.
   */
  rename?(spec: MachineSpec, machine: Machine, timeoutMs: number): Promise<void>;
  keptVolumes?(): Promise<KeptVolume[]>;
  /** The end of what it has written to its console since it was started. */
  console?(machine: Machine): Promise<string | undefined>;
  balancers?: Balancers;
  zones?: Zones;
}
