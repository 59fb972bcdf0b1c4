// The commands that change servers.
import { fixedUnit, UNCHANGED, workUnit } from '../engine/simple-units.js';
import { refusal } from '../base/errors/problems.js';
import { readRecords } from '../hosts/workspace.js';
import { checkPackages } from '../packages/check.js';
import { askProviders, checkOffline, checkOnline, openContext } from '../planner/context.js';
import { inMaintenance, removalUnits } from '../planner/removal-units.js';
import { planRemoval } from '../planner/removal.js';
import { planReplacement, replacementUnits } from '../planner/replace.js';
import { wantedUnits } from '../planner/wanted.js';
import { inBatches } from '../rollout/batches.js';
import { checkServers } from '../servers/check.js';
import { refuseProtected } from '../servers/delete-unit.js';
import { machineSpecOf } from '../servers/machine-spec.js';
import { powerUnit, type Power } from '../servers/power.js';
import { serverLinks } from '../servers/server-unit.js';
import { upgradeUnit } from '../servers/upgrade.js';
import type { Server } from '../config/settings/infra.js';
import { presentInstalls, requireServers, selectsAll } from '../config/settings/select.js';
import type { Call, Command } from './call.js';
import { type Result } from './result.js';
import { ownedAmong, requireNamed, selectKnown } from './select.js';
import { namesOf } from '../base/text/words.js';

/** Makes the missing servers, and waits until all are ready. */
export const create: Command = async (call) => {
  const { problems } = call;
  const context = openContext(await call.start(), call.options);
  const servers = call.servers(context);
  // A mistake in a package is cheaper to hear of before its server costs money.
  await checkPackages(context.packages, presentInstalls(servers), problems, { withoutSecrets: true });
  await checkServers(context, servers, problems);
  await askProviders(context, problems);
  await checkOnline(context, context.fleet.missing(servers), servers);
  const units = wantedUnits(context, { servers, serverOptions: () => ({ manages: true }) });
  return call.run(context, { units, listed: servers });
};

export async function switchPower(call: Call, power: Power): Promise<Result> {
  const { selectors } = call;
  if (power === 'stop') requireNamed(call, 'a server');
  const context = openContext(await call.start(), call.options);
  const known = (await selectKnown(context, call)).filter(
    ({ absent }) => !absent || power === 'stop' || !selectsAll(selectors),
  );
  const servers = power === 'restart' ? known : ownedAmong(context, known, selectors, power);
  const selected = new Set(servers);
  const clusters = [...context.infra.clusters.values()];
  const whole = namesOf(clusters.filter(({ members }) => members.every(({ server }) => selected.has(server))));
  const switched = servers.filter(({ maintenance }) => !maintenance);
  const units = switched.map((server) => powerUnit(context, server, power, serverLinks(server), whole));
  return call.run(context, {
    units: [...inMaintenance(servers), ...inBatches(context, call.batching, units)],
    locked: power === 'start' ? [] : servers,
    listed: servers,
  });
}

/** Goes one server at a time unless told otherwise, and stops at the first that is not healthy afterwards. */
export const upgrade: Command = async (call) => {
  const context = openContext(await call.start(), call.options);
  const selected = call.servers(context);
  const isOwnMachine = ({ account }: Server): boolean => account.type.traits.onOperatorMachine === true;
  const [local] = selected.filter(isOwnMachine);
  if (local && (selected.every(isOwnMachine) || !selectsAll(call.selectors)))
    call.problems.add('not_supported', `${local.hostname} is a local server, and your own machine is not upgraded`);
  await askProviders(context, call.problems);
  const servers = selected.filter((server) => !server.maintenance && !isOwnMachine(server));
  const units = servers.map((server) => upgradeUnit(context, server));
  const batching = call.batching ?? { sizes: [call.flags.maxUnavailable ?? 1] };
  return call.run(context, {
    units: [...inMaintenance(selected), ...inBatches(context, batching, units)],
    locked: servers,
  });
};

/** Evicts, recreates and reinstalls the servers, one at a time, each healthy before the next. */
export const replace: Command = async (call) => {
  const { selectors, problems, options } = call;
  requireNamed(call, 'a server');
  const workspace = await call.start();
  const selected = problems.attempt(() => ownedAmong(workspace, call.servers(workspace), selectors, 'replace')) ?? [];
  const servers = selected.filter(({ maintenance }) => !maintenance);
  await checkOffline(openContext(workspace, options, presentInstalls(servers)), servers, problems);
  await askProviders(workspace, problems);
  refuseProtected(workspace, servers);

  await readRecords(workspace, servers);
  const replacement = planReplacement(workspace, servers, options.bootstrap);
  const context = openContext(workspace, { ...options, replacing: replacement.due }, presentInstalls(servers));
  await checkOnline(context, replacement.due, servers);
  const units = [...inMaintenance(selected), ...(await replacementUnits(context, replacement))];
  return call.run(context, { units, locked: servers, listed: selected });
};

/** Evicts and deletes. Nothing is uninstalled from a server that is about to go. */
export const remove: Command = async (call) => {
  const { selectors, flags } = call;
  requireNamed(call, 'a server');
  const context = openContext(await call.start(), call.options);
  const servers = ownedAmong(context, await selectKnown(context, call), selectors, 'delete');
  const removal = await planRemoval(context, { servers, keepsPackages: true });
  const missing = servers
    .filter((server) => !server.maintenance && context.fleet.isMissing(server))
    .map((server) => fixedUnit(serverLinks(server), { ...UNCHANGED, reason: 'it does not exist' }));
  return call.run(context, {
    units: [...inMaintenance(servers), ...removalUnits(context, removal), ...missing],
    locked: servers,
    emptied: servers.map(({ account }) => account),
    deletesKeptVolumes: selectsAll(selectors) && flags.deleteVolumes,
  });
};

/** Puts the infra's labels on the server that has this id at its provider. */
export const adopt: Command = async (call) => {
  const { id } = call.flags;
  if (id === undefined) throw refusal('usage', "name the server's id at its provider with --id");
  const context = openContext(await call.start(), call.options);
  const { fleet } = context;
  const [server, second] = requireServers(context.infra, call.selectors, call.problems);
  if (!server || second) throw refusal('usage', 'name one server to adopt');
  await fleet.observe([server]);
  const unit = workUnit({ ...serverLinks(server), intent: 'update' }, async () => {
    const before = fleet.machineOf(server);
    const spec = await machineSpecOf(context, server, { ...fleet.facts, lenient: true });
    await fleet.change(server, (account) => account.adopt(spec, id));
    return before?.id === id ? UNCHANGED : { reason: `adopted ${id}` };
  });
  return call.run(context, { units: [unit], listed: [server] });
};
