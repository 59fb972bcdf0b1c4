// A load balancer as the middleware sees it, and the settings that AWS gets for it.
import type { ModifyTargetGroupInput } from '@aws-sdk/client-elastic-load-balancing-v2';
import type { BalancerService } from '../../../src/providers/balancers.js';
import type { CloudBalancer } from '../../../src/providers/cloud/balancers.js';
import { PUBLIC_LABEL } from '../shapes.js';
import { forwardsTo, memberIds, type Parts, type Pool } from './parts.js';

export interface Listed extends CloudBalancer {
  parts: Parts;
}

/** On the security group: the zone that the balancer is made in. It grows into others with its targets. */
export const ZONE_LABEL = 'provisioning-zone';

export const POOL_ATTRIBUTES = {
  // While AWS keeps the client's address, a target cannot reach itself through the balancer.
  'preserve_client_ip.enabled': 'false',
  'proxy_protocol_v2.enabled': 'false',
  'stickiness.enabled': 'false',
  'load_balancing.cross_zone.enabled': 'true',
  'deregistration_delay.timeout_seconds': '300',
  'deregistration_delay.connection_termination.enabled': 'false',
};

export const LISTENER_ATTRIBUTES = { 'tcp.idle_timeout.seconds': '3600' };

type HealthCheck = Omit<ModifyTargetGroupInput, 'TargetGroupArn'>;

export function healthCheck({ health: { port, path } }: BalancerService): HealthCheck {
  return {
    HealthCheckProtocol: path === undefined ? 'TCP' : 'HTTP',
    HealthCheckPort: String(port),
    HealthCheckIntervalSeconds: 5,
    HealthCheckTimeoutSeconds: 4,
    HealthyThresholdCount: 2,
    UnhealthyThresholdCount: 2,
    ...(path !== undefined && { HealthCheckPath: path, Matcher: { HttpCode: '200-399' } }),
  };
}

/** Without `edits`, which follow from the rest. */
export function toListed(parts: Parts): Omit<Listed, 'edits'> {
  const { securityGroup, balancer, listeners, servers } = parts;
  const pools = currentPools(parts);
  const isServed = (pool: Pool): boolean => listeners.some(({ raw }) => raw.Port === pool.port);
  return {
    parts,
    // Not the ARN, which comes later: a run that has just made the group waits to see its id.
    id: securityGroup.id,
    labels: balancer?.labels ?? securityGroup.labels,
    zone: securityGroup.labels[ZONE_LABEL],
    isPublic: balancer ? balancer.raw.Scheme !== 'internal' : securityGroup.labels[PUBLIC_LABEL] === 'true',
    address: balancer?.raw.DNSName?.toLowerCase(),
    aliasZone: balancer?.raw.CanonicalHostedZoneId,
    services: pools.map(toService),
    // The whole VPC, since it gets an address in each further zone that a target is in.
    sources: parts.ranges,
    targets: memberIds(parts.pools).map((id) => ({
      id,
      address: servers.find((server) => server.id === id)?.privateIp,
      isHealthy: pools.every(({ members }) => members.some((each) => each.id === id && each.state === 'healthy')),
    })),
    isUnfinished: !isUp(parts) || pools.length === 0 || !pools.every(isServed),
  };
}

export function isUp({ balancer }: Parts): boolean {
  return balancer?.raw.State?.Code?.startsWith('active') ?? false;
}

/** One for each port. A port has two while its target port changes, and then the one in use counts. */
function currentPools({ pools, listeners }: Parts): Pool[] {
  const inUse = pools.filter((pool) => listeners.some((each) => each.raw.Port === pool.port && forwardsTo(each, pool)));
  const byPort = new Map([...pools, ...inUse].map((pool) => [pool.port, pool]));
  return [...byPort.values()].sort((a, b) => a.port - b.port);
}

function toService({ port, raw }: Pool): BalancerService {
  const targetPort = raw.Port ?? 0;
  const health = { port: Number(raw.HealthCheckPort) || targetPort };
  if (raw.HealthCheckProtocol === 'TCP') return { port, targetPort, health };
  return { port, targetPort, health: { ...health, path: raw.HealthCheckPath ?? '/' } };
}
