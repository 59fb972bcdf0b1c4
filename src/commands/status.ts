import { ProvisioningError } from '../base/errors/error.js';
import { firstErrorOf } from '../base/errors/problems.js';
import { count, hostnamesOf, list } from '../base/text/words.js';
import { BACKUPS } from '../config/settings/backups.js';
import { serverStepId } from '../config/settings/infra.js';
import { selectsAll } from '../config/settings/select.js';
import { Driver } from '../engine/driver.js';
import { EventStream } from '../engine/events/stream.js';
import type { StepResult } from '../engine/graph/step.js';
import type { Workspace } from '../hosts/workspace.js';
import { askProviders, openContext } from '../planner/context.js';
import type { Failure } from '../report/errors.js';
import { describeStatus, type StatusReport } from '../report/status.js';
import { overviewOf, type ServerOverview } from '../services/overview.js';
import type { Call, Command } from './call.js';
import { applyInfra } from './infra.js';
import { balancerTrouble } from '../balancers/health.js';

const DAY_MS = 24 * 60 * 60_000;
/** A certificate ends soon within this many days. */
const SOON_DAYS = 30;

const dayOf = (time: Date): string => time.toISOString().slice(0, 10);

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
  const installs = servers.flatMap((each) => each.installs);
  const certificates = installs
    .flatMap(({ install, certificates: own }) =>
      own.map((each) => ({ install, ...each, days: Math.floor((each.ends.getTime() - Date.now()) / DAY_MS) })),
    )
    .sort((a, b) => a.days - b.days);
  const ended = certificates
    .filter(({ days }) => days < 0)
    .map(({ install, path, ends }) => ({
      step: install.id,
      error: new ProvisioningError('unhealthy', `the certificate ${path} ended on ${dayOf(ends)}`),
    }));
  const failures: Failure[] = [
    ...servers.flatMap(({ server, error }) => (error ? [{ error, step: serverStepId(server.hostname) }] : [])),
    ...installs.flatMap(({ install, error }) => (error ? [{ error, step: install.id }] : [])),
    ...unready,
    ...balancers,
    ...backups.flatMap(({ id, error }) => (error ? [{ error, step: id }] : [])),
    ...ended,
    ...installs.flatMap(({ install, certificateErrors }) =>
      certificateErrors.map((reason) => ({ step: install.id, error: new ProvisioningError('unhealthy', reason) })),
    ),
  ];
  const pending = typeof planned === 'string' ? mask(planned) : pendingAmong(planned, servers);
  const report: StatusReport = {
    servers: servers.length,
    unanswered: servers.filter(({ state }) => state === 'unreachable').length,
    trouble: failures.map(({ step = '', error }) => ({ id: step, text: mask(error.message) })),
    drift: installs
      .filter(({ drift }) => drift.length > 0)
      .map(({ install, drift }) => ({ id: install.id, text: mask(list(drift, 2)) })),
    pending:
      typeof pending === 'string'
        ? pending
        : pending.map(({ id, action, reason }) => ({ id, text: reason ? `${action}: ${reason}` : action })),
    certificates: certificates
      .filter(({ days }) => days >= 0 && days < SOON_DAYS)
      .map(({ install, path, days, ends }) => ({
        id: install.id,
        text: mask(`${path} ends in ${count(days, 'day')}, on ${dayOf(ends)}`),
      })),
    firstEnd: certificates[0] && certificates[0].days >= SOON_DAYS ? dayOf(certificates[0].ends) : undefined,
    backups: backups.flatMap(({ newest }) => (newest ? Date.now() - newest.getTime() : [])),
    awaitingBackup: backups.filter(({ newest, error }) => !newest && !error).map(({ id }) => id.replace('backup/', '')),
    wantingReboot: hostnamesOf(servers.filter(({ wantsReboot }) => wantsReboot).map(({ server }) => server)),
    packages: installs.map(({ install: { name, role, server, package: found }, version, health }) => ({
      name: (found?.manifest.roles?.length ?? 0) > 1 ? `${name} (${role})` : name,
      version,
      server: server.hostname,
      isHealthy: health === 'healthy',
    })),
  };
  const data = {
    servers: servers.map(({ server, state, wantsReboot }) => ({
      hostname: server.hostname,
      state,
      wants_reboot: wantsReboot,
    })),
    installs: installs.map(({ install: { id, kind, name, role, server }, version, health, error, drift }) => ({
      id,
      kind,
      name,
      server: server.hostname,
      role: role || null,
      version,
      health,
      reason: error ? mask(error.message) : null,
      drift: drift.map(mask),
    })),
    pending:
      typeof pending === 'string' ? null : pending.map(({ id, action, reason = null }) => ({ id, action, reason })),
    certificates: certificates.map(({ install, path, subject, ends, days }) => ({
      id: install.id,
      path: mask(path),
      subject,
      ends: ends.toISOString(),
      days_left: days,
    })),
    backups: backups.map(({ id, newest, error }) => ({
      id,
      newest: newest?.toISOString() ?? null,
      reason: error ? mask(error.message) : null,
    })),
  };
  const differs = report.drift.length > 0 || report.pending.length > 0;
  return {
    data,
    text: (screen) => describeStatus(report, screen, call.flags.verbose === true),
    failures,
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
