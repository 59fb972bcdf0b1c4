// The optional part of a provider that keeps TCP load balancers.
import type { Machine, Price } from './provider.js';

export interface BalancerService {
  port: number;
  targetPort: number;
  /** With `path`, the check is an HTTP GET that must get a status below 400. Without, it only connects. */
  health: { port: number; path?: string };
}

/** A load balancer as the settings want it. Its targets come and go by calls of their own. */
export interface BalancerSpec {
  name: string;
  /** Default: that of its first target. */
  zone?: string;
  /** Default: the provider's smallest that stays up during maintenance. */
  plan?: string;
  isPublic: boolean;
  /** By port. */
  services: BalancerService[];
  protect: boolean;
}

/** A server behind a balancer, which reaches it at its private address. */
export interface BalancerTarget {
  /** The machine's id. Missing where the provider knows a target by its address alone. */
  id?: string;
  /** Missing where the provider knows a target by its id alone. */
  address?: string;
}

/** A load balancer as its provider sees it. */
export interface Balancer extends BalancerSpec {
  /** Differs for a balancer that was made again under the same name. */
  id: string;
  /** An IPv4 address, or a DNS name where the provider gives no fixed address. Missing while it is being made. */
  address?: string;
  ipv6?: string;
  /** For an address that is a name: the id of its DNS zone, where a record can be an alias of it. */
  aliasZone?: string;
  /** For a stand-in that cannot listen on the services' own ports: the port that it has for each. */
  ports?: Record<number, number>;
  /** The addresses or ranges from which it connects to its targets. */
  sources: string[];
  /** The targets of any service. `isHealthy` is missing where the provider does not tell. */
  targets: (BalancerTarget & { isHealthy?: boolean })[];
  /** Each other way in which it is not as the tool makes it, such as "its algorithm is least_connections". */
  edits: string[];
  /** True while parts of it are missing, or the provider still sets it up. */
  isUnfinished: boolean;
}

export interface BalancerObjection {
  /** The key of the settings at fault. */
  key: 'provider' | 'zone' | 'plan' | 'public' | 'services';
  message: string;
  hint?: string;
}

/** The balancers of one account. Each write returns once it has taken effect, and may be called again after a kill. */
export interface Balancers {
  /** Only those that carry this infra's labels. */
  list(): Promise<Balancer[]>;
  /** Makes it, finishes it, or corrects it. It keeps its targets, its zone and whether it is public. */
  put(spec: BalancerSpec, timeoutMs: number): Promise<void>;
  /** The server gets new connections once it passes the balancer's checks. */
  addTarget(name: string, target: Required<BalancerTarget>, timeoutMs: number): Promise<void>;
  /** The server gets no new connections. Open ones go on. */
  removeTarget(name: string, target: BalancerTarget, timeoutMs: number): Promise<void>;
  delete(name: string, timeoutMs: number): Promise<void>;
  /** Why it cannot be ordered, going by what the provider offers. */
  objections?(spec: BalancerSpec): Promise<BalancerObjection[]>;
  price?(spec: BalancerSpec): Promise<Price | undefined>;
}

export function isSameTarget(a: BalancerTarget, b: BalancerTarget): boolean {
  if (a.id !== undefined && b.id !== undefined) return a.id === b.id;
  return a.address !== undefined && a.address === b.address;
}

export function findTarget({ targets }: Balancer, { id, privateIp }: Machine): Balancer['targets'][number] | undefined {
  return targets.find((target) => isSameTarget(target, { id, address: privateIp }));
}
