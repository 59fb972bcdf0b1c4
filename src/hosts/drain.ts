// Takes work off a server before it goes down, and lets it come back. The hooks run from the installed files.
// A record says `drained` from before its drain until after its undrain, so that any later run can finish the job.
import { toProvisioningError, type ProvisioningError } from '../base/errors/error.js';
import { durationOr } from '../base/text/duration.js';
import type { Server } from '../config/settings/infra.js';
import type { Io } from '../engine/unit.js';
import { describePlace, installPlace, newJobPlace } from '../remote/runner/place.js';
import { isInstalled, type JobRecord, type Stored } from '../remote/runner/record.js';
import { checkHealth, healthyPlaces } from './health.js';
import { newRecord, runJob, runTask } from './job.js';
import { maskInstall } from './kept.js';
import type { Watcher } from './perform.js';
import type { Task } from './task.js';
import { isInService, type Workspace } from './workspace.js';
import { startTraffic, stopTraffic, trafficStepId, type Absence } from './traffic.js';

const DEFAULT_TIMEOUT_MS = 10 * 60_000;

export interface DrainOptions {
  /** The place that is about to change. It must be healthy before the server undrains, whatever it is now. */
  changing?: string;
  /** Which places drain. Default: all. */
  includes?: (place: string) => boolean;
  /** Default: `pause`. */
  absence?: Absence;
}

/** Stops its traffic, and drains its packages, the last installed first. One that does not answer is left as it is. */
export async function drain(
  workspace: Workspace,
  server: Server,
  watcher: Watcher,
  { changing, includes = () => true, absence = 'pause' }: DrainOptions = {},
): Promise<void> {
  await stopTraffic(workspace, server, watcher, { absence, changing });
  const host = workspace.hosts.of(server);
  const isDue = ([place, { record }]: [string, Stored]): boolean =>
    Boolean(record.hooks) && isInstalled(record) && !record.removing && includes(place) && !host.drained.has(place);
  if (workspace.skipsDrain || !isInService(workspace, server) || !host.installs.some(isDue)) return;
  if (await host.reach({ lock: true })) return;

  const healthy = await healthyPlaces(workspace, server);
  for (const [place, stored] of host.installs.filter(isDue).reverse()) {
    const { record } = stored;
    const awaits = [...new Set([...(record.drained?.awaits ?? []), ...healthy, ...(changing ? [changing] : [])])];
    const drained = { awaits, folder: record.folder, undrain: record.hooks?.undrain };
    await host.use({ lock: true }, (session) => session.amend(place, { drained }));
    const failure = await runHook(workspace, server, [place, stored], 'drain', watcher);
    // A package that is down has no work to hand over, and must not stand in the way of its repair.
    if (failure && healthy.includes(place)) throw failure.with({ hint: '--skip-drain goes on without draining.' });
    if (failure)
      workspace.events.warn(`on ${server.hostname}, ${failure.message}. It is unhealthy, so the run goes on`);
    host.drained.add(place);
  }
}

export const isDrained = ({ hosts }: Workspace, server: Server): boolean =>
  hosts.of(server).installs.some(([, { record }]) => record.drained);

/** The first failure among the health checks that must pass before the server undrains. */
export async function findUndrainBlocker(
  workspace: Workspace,
  server: Server,
  options: { wait: boolean; progress?: Watcher['progress'] },
): Promise<ProvisioningError | undefined> {
  const { installs } = workspace.hosts.of(server);
  const awaited = new Set(installs.flatMap(([, { record }]) => record.drained?.awaits ?? []));
  for (const [place, { record }] of installs.filter(([each]) => awaited.has(each))) {
    const failure = await checkHealth(workspace, server, place, record, options);
    const message = `${server.hostname} stays drained, since the ${describePlace(place)} is unhealthy`;
    if (failure) return failure.with({ message: `${message}: ${failure.message}` });
  }
  return undefined;
}

/** Undrains the server and starts its traffic, if all is healthy again. Otherwise it returns why not. */
export async function undrain(
  workspace: Workspace,
  server: Server,
  watcher: Watcher,
  { wait }: { wait: boolean },
): Promise<ProvisioningError | undefined> {
  const blocker = await undrainPackages(workspace, server, watcher, wait);
  if (blocker) return blocker;
  if (workspace.hosts.of(server).servedWith) return startTraffic(workspace, server, watcher, { wait });
  // It had no traffic before this run, so its getting none now is no failure of this change.
  if (workspace.driver.upstream.includes(trafficStepId(server.hostname))) return undefined;
  const reason = await startTraffic(workspace, server, watcher, { wait });
  if (reason) workspace.events.warn(reason.message);
  return undefined;
}

/** A hook that fails is thrown. */
async function undrainPackages(
  workspace: Workspace,
  server: Server,
  watcher: Watcher,
  wait: boolean,
): Promise<ProvisioningError | undefined> {
  if (!isDrained(workspace, server)) return undefined;
  const blocker = await findUndrainBlocker(workspace, server, { wait, progress: watcher.progress });
  if (blocker) return blocker;
  const host = workspace.hosts.of(server);
  for (const [place, stored] of host.installs.filter(([, { record }]) => record.drained)) {
    const failure = await runHook(workspace, server, [place, stored], 'undrain', watcher);
    if (failure) throw failure;
    await host.use({ lock: true }, (session) => session.amend(place, { drained: null }));
    host.drained.delete(place);
  }
  return undefined;
}

/** As `runTask`. If a script asks for a reboot, the server is drained for that. */
export async function runTaskWithDrain<Kind extends JobRecord>(
  workspace: Workspace,
  server: Server,
  task: Task<Kind>,
  watcher: Watcher,
  lane?: Io['lane'],
): Promise<Stored<Kind>> {
  let isDrainedHere = false;
  const beforeReboot = (): Promise<void> => {
    const { drained, servedWith } = workspace.hosts.of(server);
    isDrainedHere ||= drained.size === 0 && !servedWith;
    return drain(workspace, server, watcher, { changing: task.place });
  };
  const result = await runTask(workspace, server, { ...task, beforeReboot }, watcher, lane);
  const blocker = isDrainedHere ? await undrain(workspace, server, watcher, { wait: true }) : undefined;
  if (blocker) throw blocker;
  return result;
}

/** Returns its failure. */
async function runHook(
  workspace: Workspace,
  server: Server,
  [place, stored]: [string, Stored],
  hook: 'drain' | 'undrain',
  watcher: Watcher,
): Promise<ProvisioningError | undefined> {
  const { hooks, drained } = stored.record;
  const usesFormer = hook === 'undrain' && !hooks?.undrain && drained;
  const script = usesFormer ? drained.undrain : hooks?.[hook];
  const { folder } = usesFormer ? drained : stored.record;
  if (!script) return undefined;
  const install = server.installs.find((each) => installPlace(each) === place);
  const task: Task = {
    place: newJobPlace(workspace.hosts.runId),
    initial: newRecord(),
    home: { place, folder },
    scripts: [script],
    timeoutMs: durationOr(install?.entry.timeout ?? install?.package?.manifest.timeout, DEFAULT_TIMEOUT_MS),
    trace: workspace.debug,
    locked: true,
  };
  const progress = (message: string): void => watcher.progress(`${describePlace(place)}: ${message}`);
  try {
    await maskInstall(workspace, server, place, { ...stored, record: { ...stored.record, folder } });
    await runJob(workspace, server, task, {
      signal: watcher.signal,
      output: (bytes) => watcher.output(bytes),
      progress,
    });
    return undefined;
  } catch (error) {
    watcher.signal.throwIfAborted();
    const failure = toProvisioningError(error);
    return failure.with({ message: `the ${describePlace(place)} did not ${hook}: ${failure.message}` });
  }
}
