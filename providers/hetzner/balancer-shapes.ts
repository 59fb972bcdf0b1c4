// Converts between Hetzner's load balancers and ours, and names what was edited by hand.
import type { Balancer, BalancerService, BalancerTarget } from '../../src/providers/balancers.js';
import type { CloudBalancer } from '../../src/providers/cloud/balancers.js';
import { LABEL } from '../../src/providers/cloud/labels.js';
import type { Labelled, Listed } from './api.js';

interface HttpCheck {
  domain: string | null;
  path: string;
  response?: string;
  status_codes?: string[];
  tls?: boolean;
}

export interface RawService {
  protocol: string;
  listen_port: number;
  destination_port: number;
  proxyprotocol: boolean;
  health_check: {
    protocol: string;
    port: number;
    interval: number;
    timeout: number;
    retries: number;
    http?: HttpCheck | null;
  };
}

export interface RawTarget {
  type: 'server' | 'label_selector' | 'ip';
  server?: { id: number } | null;
  label_selector?: { selector: string } | null;
  ip?: { ip: string } | null;
  use_private_ip?: boolean;
  health_status?: { listen_port: number; status: string }[] | null;
  /** The servers that a selector matches. */
  targets?: RawTarget[] | null;
}

export interface RawBalancer extends Labelled {
  location: { name: string };
  load_balancer_type: { name: string };
  algorithm: { type: string };
  public_net: { enabled: boolean; ipv4: { ip?: string | null }; ipv6: { ip?: string | null } };
  private_net: { network: number; ip?: string }[];
  services: RawService[];
  targets: RawTarget[];
}

export interface HetznerBalancer extends CloudBalancer {
  zone: string;
  raw: Listed<RawBalancer>;
}

export const ALGORITHM = 'round_robin';
/** In seconds. Hetzner allows no shorter interval. */
const CHECK_PACE = { interval: 3, timeout: 2, retries: 2 };
const GOOD_STATUSES = ['2??', '3??'];

/** `networkId` is that of the account's network, if it is known. */
export function toBalancer(raw: Listed<RawBalancer>, networkId: string | undefined): HetznerBalancer {
  const isPublic = raw.labels[LABEL.private] !== 'true';
  const [link] = raw.private_net;
  const address = (isPublic ? raw.public_net.ipv4.ip : link?.ip) ?? undefined;
  const services = raw.services.toSorted((a, b) => a.listen_port - b.listen_port);
  const edits = [...services.flatMap(serviceEdits), ...raw.targets.flatMap(targetEdits)];
  if (raw.algorithm.type !== ALGORITHM) edits.push(`its algorithm is ${raw.algorithm.type}`);
  if (raw.public_net.enabled !== isPublic) edits.push(`its public interface is ${isPublic ? 'off' : 'on'}`);
  if (link && networkId && String(link.network) !== networkId) edits.push(`it is on the network ${link.network}`);
  return {
    raw,
    id: raw.id,
    labels: raw.labels,
    zone: raw.location.name,
    plan: raw.load_balancer_type.name,
    isPublic,
    address,
    ipv6: (isPublic && raw.public_net.ipv6.ip) || undefined,
    services: services.map(toService),
    sources: link?.ip ? [link.ip] : [],
    targets: raw.targets.filter(({ type }) => type !== 'label_selector').map((target) => withHealth(target, services)),
    edits,
    isUnfinished: !address || !link || services.length === 0,
  };
}

export function toService({ listen_port, destination_port, health_check: check }: RawService): BalancerService {
  const path = check.protocol === 'http' ? (check.http?.path ?? '/') : undefined;
  return {
    port: listen_port,
    targetPort: destination_port,
    health: { port: check.port, ...(path !== undefined && { path }) },
  };
}

/** An update keeps what it leaves out, so a text that `current` expects in the reply is cleared by name. */
export function toRawService({ port, targetPort, health }: BalancerService, current?: RawService): RawService {
  const response = current?.health_check.http?.response ? '' : undefined;
  const { path } = health;
  const http =
    path === undefined ? undefined : { domain: null, path, response, status_codes: GOOD_STATUSES, tls: false };
  return {
    protocol: 'tcp',
    listen_port: port,
    destination_port: targetPort,
    proxyprotocol: false,
    health_check: { protocol: http ? 'http' : 'tcp', port: health.port, ...CHECK_PACE, http },
  };
}

export function serviceEdits({ listen_port: port, protocol, proxyprotocol, health_check }: RawService): string[] {
  const { interval, timeout, retries } = health_check;
  const check = `the health check of port ${port}`;
  const edits: string[] = [];
  if (protocol !== 'tcp') edits.push(`port ${port} speaks ${protocol}`);
  if (proxyprotocol) edits.push(`port ${port} uses the PROXY protocol`);
  if (interval !== CHECK_PACE.interval) edits.push(`${check} runs every ${interval}s`);
  if (timeout !== CHECK_PACE.timeout) edits.push(`${check} waits ${timeout}s`);
  if (retries !== CHECK_PACE.retries) edits.push(`${check} has retries set to ${retries}`);
  if (health_check.protocol !== 'http' || !health_check.http) return edits;

  const { domain, response, tls, status_codes: statuses = GOOD_STATUSES } = health_check.http;
  if (domain) edits.push(`${check} asks for the host ${domain}`);
  if (response) edits.push(`${check} expects a text in the reply`);
  if (tls) edits.push(`${check} uses TLS`);
  if (statuses.toSorted().join() !== GOOD_STATUSES.join()) edits.push(`${check} accepts ${statuses.join(', ')}`);
  return edits;
}

export function toTarget({ server, ip }: RawTarget): BalancerTarget {
  return server ? { id: String(server.id) } : { address: ip?.ip };
}

export function describeTarget({ server, ip, label_selector }: RawTarget): string {
  if (label_selector) return `the servers labelled ${label_selector.selector}`;
  return server ? `the server ${server.id}` : `the address ${ip?.ip}`;
}

function targetEdits(target: RawTarget): string[] {
  if (target.type === 'label_selector') return [`it sends to ${describeTarget(target)}`];
  if (target.type === 'server' && !target.use_private_ip) return [`it reaches ${describeTarget(target)} in public`];
  return [];
}

/** Healthy once every service says so. */
function withHealth(target: RawTarget, services: RawService[]): Balancer['targets'][number] {
  const passed = (target.health_status ?? []).filter(({ status }) => status === 'healthy');
  const passes = ({ listen_port }: RawService): boolean => passed.some((each) => each.listen_port === listen_port);
  return { ...toTarget(target), isHealthy: services.length > 0 && services.every(passes) };
}
