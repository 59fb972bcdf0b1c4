import type { Problems } from '../errors/problems.js';
import type { StepResult } from '../graph/step.js';
import { installPlace } from '../runner/place.js';
import type { Server } from '../settings/infra.js';
import { startRun, type Run } from '../steps/run.js';
import { aboutServer, leftInMaintenance } from '../steps/trivial.js';
import { choose, observeProviders, withServers } from './converge.js';
import { execute, type Confirm, type Report } from './execute.js';
import { checkCreatable } from './preflight.js';
import { refuseProtected } from './removals.js';
import { lossOf, replacementSteps } from './replacement.js';
import { ownedAmong } from './select-known.js';
import { presentInstalls, presentServers, selectServers, type Selectors } from './select.js';
import { survey } from './survey.js';

/** Evicts, recreates and reinstalls the servers, one at a time, each healthy before the next. */
export async function replaceServers(
  run: Run,
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const selected =
    problems.attempt(() => ownedAmong(run, selectServers(presentServers(run), selectors), selectors, 'replace')) ?? [];
  const servers = selected.filter(({ maintenance }) => !maintenance);
  await choose(run, presentInstalls(servers), servers, problems);
  await observeProviders(run, problems, []);
  run.infra.topologies?.guard(servers);
  refuseProtected(run, servers);
  if (run.phase !== 'check') await checkCreatable(run, servers);

  // What an interrupted replacement left incomplete comes first, so that no second server goes while it is out.
  await survey(run, servers);
  const isWhole = (server: Server): boolean =>
    presentInstalls([server]).every(
      (install) => run.hosts.of(server).records?.get(installPlace(install))?.record.state === 'done',
    );
  servers.sort((a, b) => Number(isWhole(a)) - Number(isWhole(b)));
  // Whatever would refuse a later server must do so before the first is gone.
  for (const [index, server] of servers.entries()) {
    const company = { rejoined: servers.slice(0, index), later: servers.slice(index + 1) };
    if (index > 0) await replacementSteps(startRun(run, run.phase, run.options), server, company);
  }

  const results = new Map<string, StepResult>();
  for (const result of await run.events.run(leftInMaintenance(selected), run.signal, false))
    results.set(result.id, result);
  for (const [index, server] of servers.entries()) {
    const own = startRun(run, run.phase, run.options);
    const later = servers.slice(index + 1);
    const steps = await replacementSteps(own, server, { later });
    // One question covers them all.
    const askOnce: Confirm = (losses) => confirm([...losses, ...later.map((each) => lossOf(run, each))]);
    const ended = await execute(own, steps, index === 0 ? askOnce : undefined, [server]);
    for (const result of ended) {
      // An earlier round only looked at this step, so it is listed where it happened.
      if (result.status !== 'unchanged') results.delete(result.id);
      if (!results.has(result.id)) results.set(result.id, result);
    }
    const failed = ended.find(({ status }) => status === 'failed');
    if (!failed && !run.signal.aborted) continue;
    for (const { id, info } of later.map(aboutServer)) {
      if (results.get(id)?.status === 'failed') continue;
      const reason = failed ? `${failed.id} failed` : 'the run was interrupted';
      results.set(id, { id, info, action: 'replace', status: 'skipped', reason, cause: failed?.id, durationMs: 0 });
    }
    break;
  }
  return withServers(run, selected, [...results.values()]);
}
