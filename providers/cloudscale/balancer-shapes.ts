// The five kinds of resource that make up a load balancer. Each service has a pool, with a monitor and a listener.
import type { BalancerService } from '../../src/providers/balancers.js';
import type { Tagged } from './api.js';

/** On a pool: its port, its targets' port and that of its check. Members hold the last two, and there may be none. */
export const PORTS_TAG = 'provisioning-ports';

export interface RawBalancer extends Tagged {
  status: string;
  zone: { slug: string };
  flavor: { slug: string };
  vip_addresses?: { version: number; address: string }[] | null;
}

export interface RawPart extends Tagged {
  load_balancer?: { uuid: string } | null;
}

export interface RawPool extends RawPart {
  name: string;
  created_at: string;
  algorithm: string;
  protocol: string;
}

export interface RawListener extends RawPart {
  pool?: { uuid: string } | null;
  protocol: string;
  protocol_port: number;
}

export interface RawMonitor extends RawPart {
  pool: { uuid: string };
  type: string;
  delay_s: number;
  http?: { url_path?: string; version?: string } | null;
}

export interface RawMember extends Tagged {
  address: string;
  subnet: { uuid: string };
  enabled?: boolean;
  protocol_port: number;
  monitor_port?: number | null;
  monitor_status?: string;
}

export interface Pool extends RawPool {
  /** Undefined for a pool that was added by hand. */
  service?: BalancerService;
  monitor?: RawMonitor;
  members: RawMember[];
}

export interface Parts {
  /** The oldest first. */
  pools: Pool[];
  listeners: RawListener[];
}

export const portsOf = ({ port, targetPort, health }: BalancerService): string =>
  `${port}-${targetPort}-${health.port}`;

export function toPool(raw: RawPool, monitor: RawMonitor | undefined, members: RawMember[]): Pool {
  const [port, targetPort, healthPort] = /^(\d+)-(\d+)-(\d+)$/.exec(raw.tags?.[PORTS_TAG] ?? '')?.slice(1) ?? [];
  if (!port) return { ...raw, monitor, members };
  const path = monitor?.type === 'http' ? monitor.http?.url_path : undefined;
  const health = { port: Number(healthPort), ...(path && { path }) };
  return { ...raw, monitor, members, service: { port: Number(port), targetPort: Number(targetPort), health } };
}

/** While a pool is being replaced, a port has two. Then the one with the listener counts. */
export function servicesOf({ pools, listeners }: Parts): BalancerService[] {
  const services = new Map<number, BalancerService>();
  for (const { uuid, service } of pools) {
    const isServing = listeners.some(({ pool }) => pool?.uuid === uuid);
    if (service && (isServing || !services.has(service.port))) services.set(service.port, service);
  }
  return [...services.values()].sort((a, b) => a.port - b.port);
}

/** Members of a pool that was added by hand count only where no other pool is left, so that they do not spread. */
export function targetsOf({ pools }: Parts): { address: string; isHealthy: boolean }[] {
  const own = pools.filter(({ service }) => service);
  const health = new Map<string, boolean>();
  for (const { address, enabled, monitor_status } of (own.length > 0 ? own : pools).flatMap((pool) => pool.members)) {
    health.set(address, health.get(address) !== false && enabled === true && monitor_status === 'up');
  }
  return [...health].map(([address, isHealthy]) => ({ address, isHealthy }));
}
