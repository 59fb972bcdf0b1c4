// A load balancer comes whole in one reply. Each service has a frontend and a backend.
import type { BalancerService } from '../../src/providers/balancers.js';
import type { Labelled } from './api.js';
import { healthUrl } from './check.js';

export interface Named {
  name: string;
}

export interface RawPlan extends Named {
  server_number: number;
  per_server_max_sessions: number;
}

export interface RawMember extends Named {
  type: string;
  ip?: string | null;
}

export interface RawBackend extends Named {
  members?: RawMember[];
  properties?: { health_check_type?: string; health_check_url?: string };
}

export interface RawFrontend extends Named {
  port: number;
  default_backend: string;
  properties?: object;
  rules?: Named[];
  tls_configs?: Named[];
}

export interface RawBalancer extends Labelled {
  zone: string;
  plan: string;
  configured_status: string;
  operational_state: string;
  networks: (Named & { type: string; uuid?: string; dns_name?: string })[];
  frontends?: RawFrontend[];
  backends?: RawBackend[];
}

const IDLE_SECONDS = 3600;

export const FRONTEND_PROPERTIES = {
  timeout_client: IDLE_SECONDS,
  inbound_proxy_protocol: false,
  http2_enabled: false,
};

/** It holds the targets' port, since there may be no member to hold it. */
export const backendName = ({ port, targetPort }: BalancerService): string => `port-${port}-to-${targetPort}`;

export function newFrontend(service: BalancerService, network: string): Named & Record<string, unknown> {
  const { port } = service;
  return { name: `port-${port}`, port, ...frontendFields(service, network), properties: FRONTEND_PROPERTIES };
}

export function frontendFields(service: BalancerService, network: string): object {
  return { mode: 'tcp', default_backend: backendName(service), networks: [{ name: network }] };
}

export function backendProperties(service: BalancerService): object {
  return {
    health_check_url: healthUrl(service),
    // Only one status can be named.
    health_check_expected_status: 200,
    health_check_type: service.health.path === undefined ? 'tcp' : 'http',
    health_check_interval: 3,
    health_check_fall: 2,
    health_check_rise: 2,
    timeout_server: IDLE_SECONDS,
    timeout_tunnel: IDLE_SECONDS,
    outbound_proxy_protocol: '',
    sticky_session_cookie_name: '',
    // HTTP/2 needs TLS, so it goes off first.
    http2_enabled: false,
    tls_enabled: false,
  };
}

/** The network that it listens on: the public one, if it has one. */
export function frontOf({ networks }: Pick<RawBalancer, 'networks'>): RawBalancer['networks'][number] | undefined {
  return networks.find(({ type }) => type === 'public') ?? networks[0];
}

/** Undefined for a backend that was added by hand. */
export function serviceOf({ name, properties }: RawBackend): BalancerService | undefined {
  const [port, targetPort] = /^port-([1-9]\d*)-to-([1-9]\d*)$/.exec(name)?.slice(1).map(Number) ?? [];
  if (!port || !targetPort) return undefined;
  if (properties?.health_check_type !== 'http') return { port, targetPort, health: { port: targetPort } };
  const [, healthPort = targetPort, path] = /^(?:http:\/\/:(\d+))?(.*)$/s.exec(properties.health_check_url ?? '') ?? [];
  return { port, targetPort, health: { port: Number(healthPort), path: path || '/' } };
}

/** While a backend is being replaced, a port has two. Then the one with the frontend counts. */
export function servicesOf({ backends = [], frontends = [] }: RawBalancer): BalancerService[] {
  const services = new Map<number, BalancerService>();
  for (const backend of backends) {
    const service = serviceOf(backend);
    const isServing = frontends.some(({ default_backend }) => default_backend === backend.name);
    if (service && (isServing || !services.has(service.port))) services.set(service.port, service);
  }
  return [...services.values()].sort((a, b) => a.port - b.port);
}

/** Members of a backend that was added by hand count only where no other backend is left, so that they do not spread. */
export function addressesOf({ backends = [] }: RawBalancer): string[] {
  const own = backends.filter(serviceOf);
  const members = (own.length > 0 ? own : backends).flatMap((backend) => backend.members ?? []);
  return [...new Set(members.flatMap(({ type, ip }) => (type === 'static' && ip ? ip : [])))];
}
