// Turns a class's load balancers and names into ordinary entries of `load_balancers` and `dns`.
import type { ClassFile } from '../../../schemas/source/class.js';
import type { RecordSettings } from '../../../schemas/source/dns.js';
import type { Settings } from '../../../schemas/source/settings.js';
import { asciiName, isWithin } from '../settings/dns-values.js';
import { isChoice } from '../settings/server-choice.js';
import { childOf, entriesOf, merge, originOf, put, type Tree } from '../yaml/tree.js';
import { conformed, type Findings } from './conformed.js';
import { fill, keyOrigin, paired, type ClassScope } from './fill.js';
import { holds } from './patch.js';
import { prefixOf, scopeOf, type Topology } from './pool.js';

type Names = NonNullable<ClassFile['dns']>[number];

/** What the settings say of one of these wins over what the class says. */
export function addClassTraffic(settings: Settings, topology: Topology, findings: Findings): void {
  const { load_balancers: balancers = {}, dns = [] } = topology.class.definition;
  for (const [name, template] of Object.entries(balancers)) {
    const { pools, min_targets: fewest = 1, when, ...rest } = template;
    const { scope, hostnames } = serversOf(topology, pools);
    const fullName = `${topology.name}-${name}`;
    const written = childOf(settings.load_balancers, fullName) as Tree | undefined;
    const isDue = hostnames.length >= fewest && scope && holds(template, scope);
    if (!scope || hostnames.length === 0 || !(written || isDue)) continue;
    const origin = paired(scope.usedAt, keyOrigin(balancers, name));
    const own = put(fill(rest, scope), 'targets', put({}, 'servers', hostnames, origin), origin);
    settings.load_balancers ??= {};
    const entry = merge(conformed('load_balancer', own, findings), written);
    put(settings.load_balancers, fullName, entry, originOf(settings.load_balancers, fullName) ?? origin);
  }
  for (const names of dns) addNames(settings, topology, names);
}

function serversOf(topology: Topology, pools: string[] = []): { scope?: ClassScope; hostnames: string[] } {
  const chosen = topology.pools.filter(({ className }) => pools.includes(className));
  const hostnames = chosen.flatMap((pool) =>
    Array.from({ length: pool.replicas }, (_, at) => prefixOf(pool) + (at + 1)),
  );
  return { scope: chosen[0] && scopeOf(topology, chosen[0]), hostnames };
}

/** A name outside the zones of the settings is left to its owner. */
function addNames(settings: Settings, topology: Topology, template: Names): void {
  const { scope, hostnames } = serversOf(topology, template.pools);
  if (!scope || hostnames.length === 0) return;
  const balancerName = `${topology.name}-${template.load_balancer}`;
  const balancer = template.load_balancer === undefined ? undefined : settings.load_balancers?.[balancerName];
  const { names } = fill(template, scope);
  for (const [index, typed] of entriesOf(names)) {
    const fqdn = typeof typed === 'string' ? asciiName(typed) : undefined;
    const zone = fqdn === undefined ? undefined : zoneOf(settings, fqdn);
    if (!zone) continue;
    const origin = originOf(names as object, index) ?? scope.usedAt;
    const own = put({}, 'name', `${fqdn}.`, origin);
    if (balancer && balancer.state !== 'absent') put(own, 'load_balancer', balancerName, origin);
    else put(own, 'servers', hostnames, origin);

    const { records } = zone;
    const isSame = ({ name, type = 'A' }: RecordSettings): boolean =>
      ['A', 'CNAME'].includes(type) &&
      [name === '@' ? zone.name : asciiName(name), asciiName(`${name}.${zone.name}`)].includes(fqdn);
    const written = records.find(isSame);
    if (!written) put(records, records.length, own, origin);
    // An entry that says only such things as `ttl` or `adopt` adds those.
    else if (!written.values && !written.load_balancer && !isChoice(written))
      records[records.indexOf(written)] = merge(own, written) as RecordSettings;
  }
}

/** The nearest zone that holds this name. */
function zoneOf({ dns = {} }: Settings, fqdn: string): { name: string; records: RecordSettings[] } | undefined {
  const zones = Object.entries(dns).map(([typed, zone]) => ({ name: asciiName(typed) ?? typed, zone }));
  const [nearest] = zones.filter(({ name }) => isWithin(fqdn, name)).sort((a, b) => b.name.length - a.name.length);
  if (!nearest) return undefined;
  nearest.zone.records ??= [];
  return { name: nearest.name, records: nearest.zone.records };
}
