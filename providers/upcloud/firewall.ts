import { formatAddress, parseRange, rangeBetween } from '../../src/providers/cloud/addresses.js';
import type { Rule } from '../../src/providers/cloud/rules.js';
import type { UpCloudApi } from './api.js';
import type { Servers } from './servers.js';
import type { Server } from './shapes.js';

type RawRule = Partial<Record<string, string>>;

/** The comment on the rules that are always added. It also tells that this tool wrote the list. */
const STANDING = 'provisioning: standing rule';

/** The firewall keeps no state, so the answers to the server's own requests need rules too. */
const ANSWERS = [
  ...[22, 53, 80, 443].map((port) => answer('tcp', port, [32768, 65535])),
  ...[53, 123].map((port) => answer('udp', port, [32768, 65535])),
  answer('udp', 123, [123, 123]),
  answer('udp', 67, [68, 68]),
  // "Destination unreachable", without which large packets are lost on narrow paths.
  { family: 'IPv4', protocol: 'icmp', icmp_type: '3' },
].map((rule) => ({ direction: 'in', action: 'accept', ...rule, comment: STANDING }));

const DROP_THE_REST = { direction: 'in', action: 'drop', comment: STANDING };

export class Firewall {
  constructor(
    private readonly api: UpCloudApi,
    private readonly servers: Servers,
  ) {}

  async read({ id, hasFirewall }: Server): Promise<Rule[] | undefined> {
    if (!hasFirewall) return undefined;
    const rules = await this.api.list<RawRule>(`/server/${id}/firewall_rule`, 'firewall_rule');
    if (!rules.some(({ action, comment }) => action === 'drop' && comment === STANDING)) return undefined;
    return rules
      .filter(({ direction, action, comment }) => direction === 'in' && action === 'accept' && comment !== STANDING)
      .map(fromRaw);
  }

  async write(server: Server, rules: Rule[] | undefined): Promise<void> {
    const list = rules ? [...rules.map(toRaw), ...ANSWERS, DROP_THE_REST] : [];
    await this.api.call('PUT', `/server/${server.id}/firewall_rule`, { firewall_rules: { firewall_rule: list } });
    if (server.hasFirewall !== !!rules) await this.servers.modify(server, { firewall: rules ? 'on' : 'off' });
  }
}

function answer(protocol: string, from: number, to: [number, number]): RawRule {
  return { family: 'IPv4', protocol, ...portRange('source', [from, from]), ...portRange('destination', to) };
}

function portRange(side: string, [first, last]: [number, number]): RawRule {
  return { [`${side}_port_start`]: String(first), [`${side}_port_end`]: String(last) };
}

function toRaw({ protocol, ports, source }: Rule): RawRule {
  const { family, first, last, prefix } = parseRange(source)!;
  return {
    direction: 'in',
    action: 'accept',
    family: `IPv${family}`,
    protocol,
    ...(prefix > 0 && {
      source_address_start: formatAddress(first, family),
      source_address_end: formatAddress(last, family),
    }),
    ...(ports && portRange('destination', ports)),
  };
}

/** A field that is not set reads as empty text. */
function fromRaw({ family, protocol, source_address_start: start, source_address_end: end, ...rule }: RawRule): Rule {
  const ports: Rule['ports'] = [Number(rule.destination_port_start || 1), Number(rule.destination_port_end || 65535)];
  const anywhere = family === 'IPv6' ? '::/0' : '0.0.0.0/0';
  return {
    protocol: protocol || 'any',
    source: start && end ? rangeBetween(start, end) : anywhere,
    ...(protocol !== 'icmp' && { ports }),
  };
}
