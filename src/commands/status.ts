import { firstErrorOf } from '../base/errors/problems.js';
import { BACKUPS } from '../config/settings/backups.js';
import { selectsAll } from '../config/settings/select.js';
import { Driver } from '../engine/driver.js';
import { EventStream } from '../engine/events/stream.js';
import type { StepResult } from '../engine/graph/step.js';
import type { Workspace } from '../hosts/workspace.js';
import { askProviders, openContext } from '../planner/context.js';
import type { Failure } from '../report/errors.js';
import { failuresIn, statusJson, statusReport } from '../report/status-findings.js';
import { describeStatus } from '../report/status.js';
import { overviewOf, type ServerOverview } from '../services/overview.js';
import type { Call, Command } from './call.js';
import { applyInfra } from './infra.js';
import { balancerTrouble } from '../balancers/health.js';

/** One screen for the whole infra: health, drift, pending changes, reboots and certificates. */
export const status: Command = async (call) => {
  const workspace = await call.open();
  const selected = call.servers(workspace);
  await askProviders(workspace, call.problems);
  const { clusters } = openContext(workspace, call.options);
  const servers = await Promise.all(selected.map((server) => overviewOf(workspace, server, clusters)));
  const [planned, unready, balancers, backups] = await Promise.all([
    planQuietly(call, workspace),
    unreadyBundles(call, workspace),
    selectsAll(call.selectors) ? balancerTrouble(workspace) : [],
    workspace.infra.clusters.has(BACKUPS) && workspace.infra.settings.backups
      ? (await import('../backups/health.js')).backupHealth(workspace, selected)
      : [],
  ]);

  const mask = (text: string): string => workspace.events.masker.text(text);
  const pending = typeof planned === 'string' ? planned : pendingAmong(planned, servers);
  const findings = { servers, pending, otherFailures: [...unready, ...balancers], backups };
  const report = statusReport(findings, mask);
  const differs = report.drift.length > 0 || report.pending.length > 0;
  return {
    data: statusJson(findings, mask),
    text: (screen) => describeStatus(report, screen, call.flags.verbose === true),
    failures: failuresIn(findings),
    showsFailures: true,
    status: call.flags.exitCode && differs ? 3 : 0,
  };
};

/** The steps of a plan, or why there is none, as without the key to the secrets. Its warnings are left to `plan`. */
async function planQuietly(call: Call, workspace: Workspace): Promise<StepResult[] | string> {
  const events = new EventStream(workspace.events.masker);
  const driver = Driver.for({ offline: false, readOnly: true }, events, workspace.signal);
  try {
    return (await applyInfra(call, { ...workspace, events, driver }, { options: { verify: false } })).report.steps;
  } catch (error) {
    workspace.signal.throwIfAborted();
    return firstErrorOf(error).message;
  }
}

/** The changes, and the steps that could not be planned although their server answers. */
function pendingAmong(steps: StepResult[], servers: ServerOverview[]): StepResult[] {
  const silent = new Set(servers.filter(({ state }) => state === 'unreachable').map(({ server }) => server.hostname));
  return steps.filter(
    ({ action, cause, info }) => action !== 'none' && cause === undefined && !silent.has(info?.server ?? ''),
  );
}

async function unreadyBundles(call: Call, workspace: Workspace): Promise<Failure[]> {
  const bundles = Object.entries(workspace.infra.settings.bundles ?? {}).filter(([, { state }]) => state !== 'absent');
  if (bundles.length === 0 || !selectsAll(call.selectors)) return [];
  const { whyUnready } = await import('./bundles.js');
  const check = async ([name]: (typeof bundles)[number]): Promise<Failure[]> => {
    const error = await whyUnready(workspace, name).catch((caught: unknown) => firstErrorOf(caught));
    return error ? [{ error, step: `bundle/${name}` }] : [];
  };
  return (await Promise.all(bundles.map(check))).flat();
}
