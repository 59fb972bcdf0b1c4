import { earlyDepartures } from '../clusters/departures.js';
import { fixedUnit, UNCHANGED } from '../engine/simple-units.js';
import type { Kind } from '../config/library/package.js';
import { installedOn } from '../packages/uninstall-unit.js';
import { askProviders, checkOffline, checkOnline, openContext, readSelectedClusters } from '../planner/context.js';
import { inMaintenance, removalUnits } from '../planner/removal-units.js';
import { planRemoval } from '../planner/removal.js';
import { afterVerifying, announceNewcomers, installsInBatches, wantedUnits } from '../planner/wanted.js';
import { readRecords } from '../hosts/workspace.js';
import { inBatches } from '../rollout/batches.js';
import { matcherOfAny } from '../config/settings/select.js';
import type { Call } from './call.js';
import { type Result } from './result.js';
import { requireMatches, requireNamed, selectKnown } from './select.js';
import { namesOf } from '../base/text/words.js';

/** Installs packages, with whatever they require, on servers that exist. */
export async function install(call: Call, kind: Kind): Promise<Result> {
  const { problems } = call;
  const workspace = await call.start();
  const named = call.entries(workspace, kind);
  const servers = [...new Set(named.map(({ server }) => server))];
  const context = openContext(workspace, call.options, named);
  if (named.length === 0 && call.args.length === 0) context.events.warn(`no server lists a ${kind}`);

  const checked = await checkOffline(context, servers, problems);
  await askProviders(context, problems);
  await checkOnline(context, []);
  const departures = (await readSelectedClusters(context)).flatMap((state) => earlyDepartures(state, () => false));

  const wanted = wantedUnits(context, { servers, departures, checked, serverOptions: () => ({ manages: false }) });
  announceNewcomers(context, wanted);
  const units = installsInBatches(context, call.batching, afterVerifying(context, wanted));
  return call.run(context, { units, locked: servers, listed: servers });
}

export async function rollback(call: Call, kind: Kind): Promise<Result> {
  const context = openContext(await call.start(), call.options);
  const installs = call.entries(context, kind);
  if (new Set(namesOf(installs)).size > 1) call.problems.add('usage', `name one ${kind} to roll back`);
  await askProviders(context, call.problems);
  const servers = installs.map(({ server }) => server);
  await readRecords(context, servers, { ...context.driver.access, waits: false });
  const units = (await import('../planner/rollback.js')).rollbackUnits(context, installs);
  return call.run(context, { units: inBatches(context, call.batching, units), locked: servers });
}

export async function uninstall(call: Call, kind: Kind): Promise<Result> {
  const { args: names } = call;
  requireNamed(call, `a ${kind} or a server`);
  const context = openContext(await call.start(), call.options);
  const servers = await selectKnown(context, call);
  const matches = matcherOfAny(names);
  const isNamed = (each: { kind: Kind; name: string }): boolean => each.kind === kind && matches(each.name);
  const removal = await planRemoval(context, { packages: { on: servers, where: isNamed } });

  const listed = servers.flatMap((server) => server.installs);
  const known = [...servers.flatMap((server) => installedOn(context, server)), ...listed];
  requireMatches(names, namesOf(known.filter((each) => each.kind === kind)), `no selected server has the ${kind}`);

  const removed = new Set(removal.packages.map(({ install }) => install));
  const notInstalled = listed
    .filter((each) => isNamed(each) && !each.server.maintenance && !removed.has(each))
    .map(({ id, name, server }) =>
      fixedUnit({ id, info: { kind, name, server: server.hostname } }, { ...UNCHANGED, reason: 'it is not installed' }),
    );
  const units = [
    ...inMaintenance(servers.filter(({ installs }) => installs.some(isNamed))),
    ...removalUnits(context, removal),
    ...notInstalled,
  ];
  return call.run(context, { units, locked: removal.packages.map(({ server }) => server) });
}
