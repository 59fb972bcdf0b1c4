import { groupBy } from '../../base/group.js';
import type { MachineSpec } from '../provider.js';
import { formatRange, parseRange } from './addresses.js';

/** One kind of traffic from one source: the form in which rules are compared. */
export interface Rule {
  protocol: string;
  /** The first and the last. ICMP has none. */
  ports?: [number, number];
  source: string;
}

const ALL_PORTS: [number, number] = [1, 65535];
export const ANYWHERE = ['0.0.0.0/0', '::/0'];

export function parsePorts(port: string | number | undefined): [number, number] {
  if (port === undefined || port === 'any') return ALL_PORTS;
  const [first = 0, last = first] = String(port).split('-').map(Number);
  return [first, last];
}

export function formatPorts([first, last]: [number, number]): string {
  return first === last ? String(first) : `${first}-${last}`;
}

/** Undefined where nothing is filtered, which is also so for a server that has no public side. */
export function wantedRules({ firewall, public_ip }: Partial<MachineSpec>): Rule[] | undefined {
  if (!firewall || public_ip === false) return undefined;
  return normalize(
    firewall.flatMap(({ protocol = 'tcp', port, from = ANYWHERE }) =>
      from.map((source) => ({ protocol, source, ...(protocol !== 'icmp' && { ports: parsePorts(port) }) })),
    ),
  );
}

/** The same text for the same rules, whatever their order and spelling. */
export function describeRules(rules: Rule[] | undefined): string {
  if (!rules) return 'none';
  const parts = bySources(normalize(rules)).map((rule) => `${traffic(rule)} from ${rule.sources.join(', ')}`);
  return parts.join('; ') || 'closed';
}

/** Joins the rules that differ only in their source. */
export function bySources(rules: Rule[]): (Rule & { sources: string[] })[] {
  const groups = [...groupBy(rules, traffic).values()];
  return groups.map((group) => ({ ...group[0]!, sources: group.map(({ source }) => source) }));
}

function traffic({ protocol, ports }: Rule): string {
  return ports ? `${protocol} ${formatPorts(ports)}` : protocol;
}

function normalize(rules: Rule[]): Rule[] {
  const entries = rules.map((rule): [string, Rule] => {
    const range = parseRange(rule.source);
    const source = range ? formatRange(range) : rule.source;
    return [`${traffic(rule)} ${source}`, { ...rule, source }];
  });
  return [...new Map(entries)].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}
