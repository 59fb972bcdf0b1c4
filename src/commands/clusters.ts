import { evictionId, type ClusterState } from '../clusters/cluster-state.js';
import { departureOf } from '../clusters/departures.js';
import { evictUnits } from '../clusters/evict-unit.js';
import { splitError } from '../clusters/moves.js';
import { fixedUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { checkHealth } from '../hosts/health.js';
import { readInstall } from '../hosts/workspace.js';
import { askProviders, openContext } from '../planner/context.js';
import type { Install } from '../config/settings/infra.js';
import type { Command } from './call.js';
import { tableResult } from './result.js';
import { hostnamesOf } from '../base/text/words.js';
import { matcherOfAny } from '../config/settings/select.js';
import { requireMatches } from './select.js';

interface MemberStatus {
  version?: string | null;
  status: 'healthy' | 'unhealthy' | 'unfinished' | 'missing' | 'evicted' | 'unreachable' | 'maintenance';
  error?: ProvisioningError;
}

/** Runs each member's health checks once. It takes no lock, and changes nothing. */
export const status: Command = async (call) => {
  const context = openContext(await call.open(), call.options);
  const members = call.entries(context, 'cluster');
  await askProviders(context, call.problems);
  const unreachable = (error: unknown): MemberStatus => ({ status: 'unreachable', error: toProvisioningError(error) });
  const found = await Promise.all(
    members.map(async (member) => ({
      member,
      ...(await statusOf(context.clusters.get(member.name) as ClusterState, member).catch(unreachable)),
    })),
  );
  const items = found.map(({ member: { name, server, role }, version = null, status, error }) => {
    const reason = error ? context.events.masker.text(error.message) : null;
    return { cluster: name, server: server.hostname, role, version, status, reason };
  });
  return {
    ...tableResult(items, { CLUSTER: 'cluster', SERVER: 'server', ROLE: 'role', VERSION: 'version', STATUS: 'status' }),
    failures: found.flatMap(({ member, error }) => (error ? [{ error, step: member.id }] : [])),
  };
};

async function statusOf(state: ClusterState, member: Install): Promise<MemberStatus> {
  const { workspace } = state;
  const { server } = member;
  const unhealthy = (why: string): ProvisioningError => new ProvisioningError('unhealthy', why);
  if (server.maintenance) return { status: 'maintenance' };
  if (state.hasRoster) await state.read();
  const record = (await readInstall(workspace, member))?.record;
  if (workspace.fleet.isMissing(server)) return { status: 'missing', error: unhealthy('its server does not exist') };
  if (!record) return { status: 'missing', error: unhealthy('it is not installed') };
  const { version } = record;
  if (record.state !== 'done')
    return { version, status: 'unfinished', error: unhealthy('its last change did not finish') };
  if (state.hasRoster && state.outsiders().includes(server))
    return { version, status: 'evicted', error: splitError(state) };
  if (!state.isMember(server)) return { version, status: 'evicted', error: unhealthy('the roster does not list it') };
  const error = await checkHealth(workspace, server, state.place, record);
  return { version, status: error ? 'unhealthy' : 'healthy', error };
}

/** Takes members out of the roster, dead or alive, and leaves their servers as they are. */
export const evict: Command = async (call) => {
  const [name = '', ...hosts] = call.args;
  const patterns = [...hosts, ...(call.flags.server ?? [])];
  if (patterns.length === 0 || call.flags.label) throw refusal('usage', 'name the members to evict by their hostnames');
  const context = openContext(await call.start(), call.options);
  const state = context.clusters.get(name) as ClusterState;
  if (!state)
    call.problems.add('no_match', `there is no cluster "${name}"`, { hint: suggest(name, context.clusters.keys()) });
  await askProviders(context, call.problems);
  if (!state.hasRoster)
    throw refusal('not_supported', `the cluster ${name} has no admit.sh, and so no roster to evict from`);

  // With no roster to ask, the names stand for what would be evicted.
  const asNamed = (server: string): Unit =>
    fixedUnit(
      { id: evictionId(name, server), info: { kind: 'evict', name, server } },
      { action: 'delete', status: 'planned' },
    );
  const units = (await context.driver.unlessOffline(() => evictionsOf(state, patterns))) ?? patterns.map(asNamed);
  return call.run(context, { units, locked: state.servers() });
};

async function evictionsOf(state: ClusterState, patterns: string[]): Promise<Unit[]> {
  const { name } = state.cluster;
  await state.read();
  const { members } = state.roster();
  const [silence] = state.unreached.values();
  if (members.length === 0 && silence) throw silence;
  const known = hostnamesOf([...members, ...state.entries.map(({ server }) => server)]);
  requireMatches(patterns, known, `the cluster ${name} has no member`);
  const named = members.filter(({ hostname }) => matcherOfAny(patterns)(hostname));
  if (named.length === 0) state.workspace.events.warn(`the roster of ${name} does not list ${patterns.join(' or ')}`);
  return evictUnits(named.map((entry) => departureOf(state, entry, 'named')));
}
