import type { MachineSpec, Objection, Price, ProviderContext } from '../provider.js';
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
  /** It takes no orders just now, whatever its state. */
  locked?: boolean;
  /** Why it is locked, if the provider says. Completes "HOST is still waiting …". */
  waitsFor?: string;
  /** Warnings about what it was made from, such as a plan that is being withdrawn. */
  notices?: string[];
  zone: string;
  plan: string;
  createdAt: number;
  publicIp?: string;
  privateIp?: string;
  /** Also while it is stopped, and so may have no address. */
  isPublic: boolean;
  /** Without the root disk. */
  volumeIds: string[];
  /** Needed where groups have a limit. */
  groupId?: string;
  defaultUser?: string;
  /** Empty while the provider still collects them. */
  hostKeys?: string[];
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

export interface NewServer {
  spec: MachineSpec & { zone: string; plan: string; image: string };
  labels: Labels;
  keys: AuthorizedKey[];
  network?: Network;
  address?: string;
  groupId?: string;
  /** The same for each attempt to make this one server. */
  token: string;
}

export interface NewVolume {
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

export interface Created {
  id: string;
  progress?: ProgressCheck;
}

/** For work that goes on after the reply: true once it is through. It throws if the work failed. */
export type ProgressCheck = () => Promise<boolean>;

export type Started = Promise<ProgressCheck | void>;

/**
 * The calls of one cloud's API. The middleware decides which to make, waits, and looks again after each.
 * Lists hold at least what carries the infra's label.
 */
export interface Cloud<Server extends CloudServer = CloudServer> {
  pace: { spacingMs: number; pageSize: number };
  /** What can only be done to a stopped server, besides a change of plan. */
  needsStop: ('delete' | 'growRootDisk')[];
  /** How long a new server may be missing from the list. Default: 30 seconds. */
  listLagMs?: number;

  /** Why such a server cannot be ordered now. Asked before a creation or a resize, and never for a server that stays. */
  objections(spec: MachineSpec): Promise<CloudObjection[]>;
  /** Where the provider can try an order without carrying it out: why it would refuse this successor of `server`. */
  tryOrder?(spec: NewServer['spec'], network: Network, server: Server): Promise<Objection[]>;
  price?(spec: MachineSpec): Promise<Price | undefined>;

  servers(): Promise<Server[]>;
  /** Whoever owns it. */
  findServer(id: string): Promise<Server | undefined>;
  createServer(server: NewServer): Promise<Created>;
  /** The provider's reason, if it has ended a server that it had accepted. */
  whyEnded?(id: string): Promise<string | undefined>;
  start(server: Server): Started;
  stop(server: Server, force: boolean): Started;
  /** False where the disk or the processor rules that plan out. */
  canResize?(server: Server, plan: string): Promise<boolean>;
  resize(server: Server, plan: string): Started;
  /** Replaces all of them. */
  setLabels(server: Server, labels: Labels): Promise<void>;
  deleteServer(server: Server): Started;

  /** Finds or makes the private network for this server. Undefined if it gets none. */
  network(spec: NewServer['spec']): Promise<Network | undefined>;
  /** Where the create call cannot give a server its address. */
  joinNetwork?(server: Server, network: Network, address: string | undefined): Started;

  volumes(): Promise<CloudVolume[]>;
  createVolume(volume: NewVolume): Promise<string>;
  attachVolume(id: string, server: Server): Started;
  detachVolume(id: string, server: Server): Started;
  growVolume(id: string, sizeGb: number): Started;
  deleteVolume(id: string): Promise<void>;
  /** Where it can grow by itself. */
  rootDisk?(server: Server): Promise<{ id: string; sizeGb: number } | undefined>;

  firewall?: {
    /** Only those that this infra set. */
    read(server: Server): Promise<Rule[] | undefined>;
    write(server: Server, rules: Rule[] | undefined): Promise<void>;
  };

  /** Groups whose members run on different hosts. */
  groups: {
    limit: number;
    list(): Promise<CloudResource[]>;
    create(group: { name: string; zone: string; labels: Labels }): Promise<string>;
    remove(group: CloudResource): Promise<unknown>;
  };

  /** Removes the networks, firewalls and keys that this account owns. */
  release(): Promise<void>;
}
