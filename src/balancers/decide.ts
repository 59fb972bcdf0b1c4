import type { Change } from '../engine/unit.js';
import type { Balancer, BalancerService, BalancerSpec } from '../providers/balancers.js';

export interface BalancerChange extends Change {
  /** The id of the one that exists. */
  balancer?: string;
  reasons: string[];
}

/** A balancer keeps its zone unless the settings name one, so that a change to its targets never replaces it. */
export function decideBalancer(spec: BalancerSpec, isZoneNamed: boolean, found: Balancer | undefined): BalancerChange {
  if (!found) return { action: 'create', reasons: [] };
  const differs = (wanted: string | undefined, actual: string | undefined): boolean =>
    wanted !== undefined && actual !== undefined && wanted !== actual;

  const moves: string[] = [];
  if (spec.isPublic !== found.isPublic) moves.push(`public ${found.isPublic} → ${spec.isPublic}`);
  if (isZoneNamed && differs(spec.zone, found.zone)) moves.push(`zone ${found.zone} → ${spec.zone}`);
  if (moves.length > 0) return { action: 'replace', balancer: found.id, reasons: [...moves, 'it gets a new address'] };

  const reasons = found.isUnfinished ? ['it is unfinished'] : [...serviceChanges(found.services, spec.services)];
  if (differs(spec.plan, found.plan)) reasons.push(`plan ${found.plan} → ${spec.plan}`);
  if (spec.protect !== found.protect) reasons.push(`protect → ${spec.protect}`);
  reasons.push(...found.edits);
  return { action: reasons.length > 0 ? 'update' : 'none', balancer: found.id, reasons };
}

function* serviceChanges(actual: BalancerService[], wanted: BalancerService[]): Generator<string> {
  const describe = ({ targetPort, health }: BalancerService): string =>
    `${targetPort} checked at :${health.port}${health.path ?? ''}`;
  for (const service of wanted) {
    const before = actual.find(({ port }) => port === service.port);
    if (!before) yield `port ${service.port} is added`;
    else if (describe(before) !== describe(service))
      yield `port ${service.port}: ${describe(before)} → ${describe(service)}`;
  }
  for (const { port } of actual) if (!wanted.some((service) => service.port === port)) yield `port ${port} is removed`;
}
