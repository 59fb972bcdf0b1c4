import type { MachineSpec, Objection, Price, ProviderContext } from '../provider.js';
import type { Zones } from '../zones.js';
import type { CloudBalancers } from './balancers.js';
import type { Labels, Owner } from './labels.js';
import type { Waiter } from './waiter.js';
import type { AuthorizedKey } from './public-keys.js';
import type { Rule } from './rules.js';
import type { SharedResources } from './shared.js';

/** What the middleware gives a cloud to work with. */
export interface CloudContext extends ProviderContext {
  owner: Owner;
  waiter: Waiter;
  shared: SharedResources;
}

export interface CloudResource {
  id: string;
  labels: Labels;
}

export interface CloudServer extends CloudResource {
  state: 'running' | 'stopped' | 'changing' | 'deleting' | 'broken' | 'unknown';
  /** It accepts no changes just now, whatever its state. */
  locked?: boolean;
  /** Why it is locked, if the provider says. Completes "HOST is still waiting …". */
  waitsFor?: string;
  /** Warnings about what it was made from, such as a plan that is being withdrawn. */
  notices?: string[];
  zone: string;
  plan: string;
  createdAt: number;
  publicIp?: string;
  publicIpv6?: string;
  privateIp?: string;
  /** Stays true while it is stopped, when it may have no address. */
  isPublic: boolean;
  /** Without the root disk. */
  volumeIds: string[];
  /** Needed where groups have a limit. */
  groupId?: string;
  defaultUser?: string;
  /** Empty while the provider still collects them. */
  hostKeys?: string[];
  /** Where SSH answers, if not at its address. */
  endpoint?: { host: string; port: number };
}

export interface CloudVolume extends CloudResource {
  zone: string;
  sizeGb: number;
  serverId?: string;
  device: string;
}

export interface Network {
  id: string;
  /** Known for a network that this infra owns. */
  range?: string;
}

/** A server's settings, with the three that every cloud requires. */
export type CloudSpec = MachineSpec & { zone: string; plan: string; image: string };

export interface NewServer {
  spec: CloudSpec;
  labels: Labels;
  keys: AuthorizedKey[];
  network?: Network;
  address?: string;
  groupId?: string;
  /** The same for each attempt to make this one server. */
  token: string;
}

interface NewVolume {
  name: string;
  zone: string;
  sizeGb: number;
  labels: Labels;
  /** The same for each attempt to make this one volume. */
  token: string;
}

export interface CloudObjection extends Objection {
  /** The plan exists there, and is out of stock for now. */
  soldOut?: boolean;
}

/** For work that goes on after the reply: true once it is through. It throws if the work failed. */
export type ProgressCheck = () => Promise<boolean>;

export type Started = Promise<ProgressCheck | void>;

/**
 * The calls of one cloud's API. The middleware decides which to make, waits, and looks again after each.
 * A list holds everything that carries the infra's label, and may hold more.
 */
export interface Cloud<Server extends CloudServer = CloudServer> {
  pace: { spacingMs: number; pageSize: number };
  /** What can only be done to a stopped server, besides a change of plan. */
  needsStop: ('delete' | 'growRootDisk')[];
  /** How long a new server may be missing from the list. Default: 30 seconds. */
  listLagMs?: number;
  /** True where the API tells a server's host keys, so that none need be sent to it. */
  tellsHostKeys?: boolean;
  /** Why the host key in this spec's user data would not reach the server, if it would not. Completes "…, since". */
  whyNoHostKey?(spec: CloudSpec): Promise<string | undefined> | string | undefined;

  catalogue: {
    /** Why such a server cannot be ordered now. Asked before a creation or a resize, never for a server that stays. */
    objections(spec: MachineSpec): Promise<CloudObjection[]>;
    price?(spec: MachineSpec): Promise<Price | undefined>;
  };

  servers(): Promise<Server[]>;
  /** Finds any server, also one that this infra does not own. */
  findServer(id: string): Promise<Server | undefined>;
  createServer(server: NewServer): Promise<{ id: string; progress?: ProgressCheck }>;
  /** Where the provider has dry runs: why it would refuse to make this replacement for `server`. */
  tryOrder?(spec: CloudSpec, network: Network, server: Server): Promise<Objection[]>;
  /** The provider's reason, if it has ended a server that it had accepted. */
  whyEnded?(id: string): Promise<string | undefined>;
  console?(server: Server): Promise<string | undefined>;
  start(server: Server): Started;
  stop(server: Server, force: boolean): Started;
  /** False where the disk or the processor rules that plan out. */
  canResize?(server: Server, plan: string): Promise<boolean>;
  resize(server: Server, plan: string): Started;
  /** Replaces all of its labels. */
  setLabels(server: Server, labels: Labels): Promise<void>;
  /** Sets the name that the provider's console shows, with no restart. */
  setName(server: Server, name: string): Promise<void>;
  deleteServer(server: Server): Started;
  /** Only where the root disk can grow without a change of plan. */
  rootDisk?(server: Server): Promise<{ id: string; sizeGb: number } | undefined>;

  networks: {
    /** Finds or makes the private network for this server. Undefined if it gets none. */
    provide(spec: CloudSpec): Promise<Network | undefined>;
    /** Only where the create call cannot give a server its address. */
    join?(server: Server, network: Network, address: string | undefined): Started;
    /** Removes those that this account owns. */
    release(): Promise<void>;
  };

  volumes: {
    list(): Promise<CloudVolume[]>;
    create(volume: NewVolume): Promise<string>;
    attach(id: string, server: Server): Started;
    detach(id: string, server: Server): Started;
    grow(id: string, sizeGb: number): Started;
    /** `labels` are all of its labels. Where that takes two writes, they come last. */
    rename(id: string, name: string, labels: Labels): Promise<void>;
    remove(id: string): Promise<void>;
  };

  firewall?: {
    /** Reads only the rules that this infra set. */
    read(server: Server): Promise<Rule[] | undefined>;
    write(server: Server, rules: Rule[] | undefined): Promise<void>;
    /** Only where firewalls outlive their servers. */
    release?(): Promise<void>;
  };

  /** Groups whose members run on different hosts. */
  groups?: Groups;

  balancers?: CloudBalancers;
  zones?: Zones;

  /** Removes the SSH keys that this account has uploaded. */
  releaseKeys?(): Promise<void>;
}

export interface Groups {
  limit: number;
  list(): Promise<CloudResource[]>;
  create(group: { name: string; zone: string; labels: Labels }): Promise<string>;
  remove(group: CloudResource): Promise<unknown>;
}

/** Makes a cloud's client. It sends no request yet. */
export type Connect = (context: CloudContext) => Cloud;
