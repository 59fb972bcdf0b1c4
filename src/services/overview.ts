// What `status` finds on the servers. It takes no lock, and changes nothing.
import { X509Certificate } from 'node:crypto';
import { ProvisioningError, toProvisioningError, unlessThrows } from '../base/errors/error.js';
import { list } from '../base/text/words.js';
import type { ClusterState } from '../clusters/cluster-state.js';
import type { Install, Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import type { Workspace } from '../hosts/workspace.js';
import { inspect, type Inspection } from '../packages/drift.js';
import { installPlace } from '../remote/runner/place.js';
import { finishedVersionOf, type InstallRecord } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import { describeFinding } from '../remote/runner/survey.js';

type Health = 'healthy' | 'unhealthy' | 'unfinished' | 'stopped' | 'drained' | 'evicted' | 'missing' | 'unknown';

interface InstallOverview {
  install: Install;
  version: string | null;
  /** `missing` is not installed yet, and `unknown` is on a server that was not asked or did not answer. */
  health: Health;
  error?: ProvisioningError;
  drift: string[];
  /** True if its last release was undone. */
  isRolledBack?: boolean;
  certificates: { path: string; subject: string; ends: Date }[];
  /** Why certificates could not be had or renewed. */
  certificateErrors: string[];
}

export interface ServerOverview {
  server: Server;
  state: 'running' | 'stopped' | 'missing' | 'unreachable' | 'maintenance';
  error?: ProvisioningError;
  wantsReboot: boolean;
  installs: InstallOverview[];
}

export async function overviewOf(
  workspace: Workspace,
  server: Server,
  clusters: ReadonlyMap<string, ClusterState>,
): Promise<ServerOverview> {
  const installs = presentInstalls([server]);
  const unknown = installs.map((install): InstallOverview => ({
    install,
    version: null,
    health: 'unknown',
    drift: [],
    certificates: [],
    certificateErrors: [],
  }));
  if (server.maintenance) return { server, state: 'maintenance', wantsReboot: false, installs: unknown };
  const host = workspace.hosts.of(server);
  try {
    await host.connect();
    const [reboot, inspections] = await Promise.all([
      server.account.type.traits.onOperatorMachine
        ? undefined
        : host.use({}, (session) => session.run(requests.wantsReboot())),
      inspect(workspace, server, installs.map(installPlace), { withCertificates: true }),
    ]);
    const describe = async (install: Install): Promise<InstallOverview> => {
      const place = installPlace(install);
      const state = install.kind === 'cluster' ? clusters.get(install.name) : undefined;
      if (state?.hasRoster) await state.read();
      const isEvicted = state?.hasRoster === true && (!state.isMember(server) || state.outsiders().includes(server));
      return describeInstall(install, host.record(place), inspections.get(place), isEvicted);
    };
    return {
      server,
      state: 'running',
      wantsReboot: reboot?.status === 0,
      installs: await Promise.all(installs.map(describe)),
    };
  } catch (caught) {
    workspace.signal.throwIfAborted();
    const error = toProvisioningError(caught);
    const states: Partial<Record<string, 'stopped' | 'missing'>> = {
      server_stopped: 'stopped',
      server_missing: 'missing',
    };
    return { server, state: states[error.code] ?? 'unreachable', error, wantsReboot: false, installs: unknown };
  }
}

function describeInstall(
  install: Install,
  record: InstallRecord | undefined,
  inspection: Inspection | undefined,
  isEvicted: boolean,
): InstallOverview {
  const certificates = (inspection?.survey.certificates ?? []).flatMap(({ path, base64 }) => {
    const certificate = unlessThrows(() => new X509Certificate(Buffer.from(base64, 'base64')));
    return certificate
      ? [{ path, subject: (certificate.subject ?? '').replaceAll('\n', ', '), ends: new Date(certificate.validTo) }]
      : [];
  });
  return {
    install,
    version: record ? finishedVersionOf(record) : null,
    // A failing check is trouble, and is not listed a second time.
    drift: (inspection?.drift ?? []).filter(({ type }) => type !== 'check').map(describeFinding),
    isRolledBack: record?.rolledBack,
    certificates,
    certificateErrors: inspection?.survey.certificateErrors ?? [],
    ...healthOf(record, inspection, isEvicted),
  };
}

function healthOf(
  record: InstallRecord | undefined,
  inspection: Inspection | undefined,
  isEvicted: boolean,
): Pick<InstallOverview, 'health' | 'error'> {
  const trouble = (health: Health, why: string): Pick<InstallOverview, 'health' | 'error'> => ({
    health,
    error: new ProvisioningError('unhealthy', why),
  });
  if (!record) return { health: 'missing' };
  if (record.state !== 'done' || !inspection) return trouble('unfinished', 'its last change did not finish');
  if (isEvicted) return trouble('evicted', "the cluster's roster does not list it");
  const { stopped, failure, drift } = inspection;
  if (stopped.length > 0) return trouble('stopped', `"service stop" has stopped ${list(stopped)}`);
  const down = drift.filter((finding) => finding.type === 'unit' && !finding.isRunning).map(describeFinding);
  if (down.length > 0) return trouble('unhealthy', list(down));
  if (failure) return { health: 'unhealthy', error: failure };
  return record.drained ? trouble('drained', 'it is drained') : { health: 'healthy' };
}
