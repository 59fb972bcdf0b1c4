// Turns what `status` has found into its errors, its screen and its JSON. It does no I/O.
import type { BackupHealth } from '../backups/health.js';
import { ProvisioningError } from '../base/errors/error.js';
import { count, hostnamesOf, list } from '../base/text/words.js';
import { serverStepId, type Install } from '../config/settings/infra.js';
import type { StepResult } from '../engine/graph/step.js';
import type { ServerOverview } from '../services/overview.js';
import type { Failure } from './errors.js';
import type { StatusReport } from './status.js';

const DAY_MS = 24 * 60 * 60_000;
/** A certificate ends soon within this many days. */
const SOON_DAYS = 30;

export interface Findings {
  servers: ServerOverview[];
  /** Text where the changes could not be worked out. */
  pending: StepResult[] | string;
  /** What is wrong with bundles and load balancers. */
  otherFailures: Failure[];
  backups: BackupHealth[];
}

interface Certificate {
  install: Install;
  path: string;
  subject: string;
  ends: Date;
  /** How many are left. */
  days: number;
}

type Mask = (text: string) => string;

export function failuresIn({ servers, otherFailures, backups }: Findings): Failure[] {
  const installs = installsOn(servers);
  const unhealthy = ({ id }: Install, why: string): Failure => ({
    step: id,
    error: new ProvisioningError('unhealthy', why),
  });
  const ended = certificatesOn(servers).filter(({ days }) => days < 0);
  return [
    ...servers.flatMap(({ server, error }) => (error ? [{ error, step: serverStepId(server.hostname) }] : [])),
    ...installs.flatMap(({ install, error }) => (error ? [{ error, step: install.id }] : [])),
    ...otherFailures,
    ...backups.flatMap(({ id, error }) => (error ? [{ error, step: id }] : [])),
    ...ended.map(({ install, path, ends }) => unhealthy(install, `the certificate ${path} ended on ${dayOf(ends)}`)),
    ...installs.flatMap(({ install, certificateErrors }) => certificateErrors.map((why) => unhealthy(install, why))),
  ];
}

export function statusReport(findings: Findings, mask: Mask): StatusReport {
  const { servers, pending, backups } = findings;
  const installs = installsOn(servers);
  const certificates = certificatesOn(servers);
  const [first] = certificates;
  const rolledBack = new Set(installs.filter((each) => each.isRolledBack).map(({ install }) => install.id));
  const describePending = ({ id, action, reason }: StepResult): string => {
    const verdict = rolledBack.has(id) ? `${action}, after a rollback` : action;
    return reason ? `${verdict}: ${reason}` : verdict;
  };
  return {
    servers: servers.length,
    unanswered: servers.filter(({ state }) => state === 'unreachable').length,
    trouble: failuresIn(findings).map(({ step = '', error }) => ({ id: step, text: mask(error.message) })),
    drift: installs
      .filter(({ drift }) => drift.length > 0)
      .map(({ install, drift }) => ({ id: install.id, text: mask(list(drift, 2)) })),
    pending:
      typeof pending === 'string'
        ? mask(pending)
        : pending.map((step) => ({ id: step.id, text: describePending(step) })),
    certificates: certificates
      .filter(({ days }) => days >= 0 && days < SOON_DAYS)
      .map(({ install, path, days, ends }) => ({
        id: install.id,
        text: mask(`${path} ends in ${count(days, 'day')}, on ${dayOf(ends)}`),
      })),
    firstEnd: first && first.days >= SOON_DAYS ? dayOf(first.ends) : undefined,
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
}

export function statusJson({ servers, pending, backups }: Findings, mask: Mask): Record<string, unknown> {
  return {
    servers: servers.map(({ server, state, wantsReboot }) => ({
      hostname: server.hostname,
      state,
      wants_reboot: wantsReboot,
    })),
    installs: installsOn(servers).map(({ install, version, health, error, drift, isRolledBack = false }) => ({
      id: install.id,
      kind: install.kind,
      name: install.name,
      server: install.server.hostname,
      role: install.role || null,
      version,
      health,
      reason: error ? mask(error.message) : null,
      drift: drift.map(mask),
      rolled_back: isRolledBack,
    })),
    pending:
      typeof pending === 'string' ? null : pending.map(({ id, action, reason = null }) => ({ id, action, reason })),
    certificates: certificatesOn(servers).map(({ install, path, subject, ends, days }) => ({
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
}

const installsOn = (servers: ServerOverview[]): ServerOverview['installs'] => servers.flatMap((each) => each.installs);

const dayOf = (time: Date): string => time.toISOString().slice(0, 10);

/** The one that ends first comes first. */
function certificatesOn(servers: ServerOverview[]): Certificate[] {
  const daysUntil = (time: Date): number => Math.floor((time.getTime() - Date.now()) / DAY_MS);
  return installsOn(servers)
    .flatMap(({ install, certificates }) =>
      certificates.map((each) => ({ install, ...each, days: daysUntil(each.ends) })),
    )
    .sort((a, b) => a.days - b.days);
}
