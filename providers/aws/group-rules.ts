// Reads security groups, and sets their rules.
import type { Filter, IpPermission } from '@aws-sdk/client-ec2';
import type { CloudResource } from '../../src/providers/cloud/cloud.js';
import { describeRules, type Rule } from '../../src/providers/cloud/rules.js';
import { resource, type Ec2Api } from './api.js';

export interface Group extends CloudResource {
  vpcId: string;
  rules: Rule[];
  /** For the way out. Each names where traffic may go as its `source`. */
  outbound: Rule[];
}

export const ANY = '-1';

export async function listGroups(api: Ec2Api, Filters: Filter[]): Promise<Group[]> {
  const groups = await api.list('describeSecurityGroups', { Filters }, (page) => page.SecurityGroups);
  return groups.map((raw) => ({
    ...resource(raw.GroupId, raw.Tags),
    vpcId: raw.VpcId ?? '',
    rules: (raw.IpPermissions ?? []).flatMap(fromRaw),
    outbound: (raw.IpPermissionsEgress ?? []).flatMap(fromRaw),
  }));
}

export function without(rules: Rule[], others: Rule[]): Rule[] {
  return rules.filter((rule) => !others.some((other) => describeRules([other]) === describeRules([rule])));
}

export async function allow(api: Ec2Api, GroupId: string, rules: Rule[]): Promise<void> {
  if (rules.length > 0) await api.repeat('authorizeSecurityGroupIngress', { GroupId, IpPermissions: rules.map(toRaw) });
}

export async function revoke(api: Ec2Api, GroupId: string, rules: Rule[]): Promise<void> {
  if (rules.length > 0) await api.repeat('revokeSecurityGroupIngress', { GroupId, IpPermissions: rules.map(toRaw) });
}

export function toRaw({ protocol, ports, source }: Rule): IpPermission {
  const isV6 = source.includes(':');
  const [FromPort, ToPort] = ports ?? (protocol === 'icmp' ? [-1, -1] : []);
  return {
    IpProtocol: protocol === 'icmp' && isV6 ? 'icmpv6' : protocol,
    FromPort,
    ToPort,
    ...(isV6 ? { Ipv6Ranges: [{ CidrIpv6: source }] } : { IpRanges: [{ CidrIp: source }] }),
  };
}

function fromRaw({ IpProtocol = ANY, FromPort = 0, ToPort = 0, IpRanges = [], Ipv6Ranges = [] }: IpPermission): Rule[] {
  const protocol = ['icmpv6', '58'].includes(IpProtocol) ? 'icmp' : IpProtocol;
  const ports: Rule['ports'] = ['tcp', 'udp'].includes(protocol) ? [FromPort, ToPort] : undefined;
  const sources = [...IpRanges.map(({ CidrIp }) => CidrIp), ...Ipv6Ranges.map(({ CidrIpv6 }) => CidrIpv6)];
  return sources.flatMap((source) => (source ? [{ protocol, ports, source }] : []));
}
