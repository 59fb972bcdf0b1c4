import { ProvisioningError, toProvisioningError } from '../errors/error.js';
import type { Problems } from '../errors/problems.js';
import { installPlace } from '../runner/place.js';
import type { Install } from '../settings/infra.js';
import { viewOf } from '../steps/cluster-view.js';
import { checkHealth } from '../steps/health.js';
import { splitError } from '../steps/membership/moves.js';
import { storedOf } from '../steps/outputs.js';
import type { Run } from '../steps/run.js';
import { observeProviders } from './converge.js';
import { presentServers, selectInstalls, selectsAll, selectServers, type Selectors } from './select.js';

export interface MemberStatus {
  cluster: string;
  server: string;
  role: string;
  version: string | null;
  status: 'healthy' | 'unhealthy' | 'unfinished' | 'missing' | 'evicted' | 'unreachable' | 'maintenance';
  error?: ProvisioningError;
}

export const selectMembers = (run: Run, names: string[], selectors: Selectors): Install[] =>
  selectInstalls(selectServers(presentServers(run), selectors), 'cluster', names, !selectsAll(selectors));

/** Runs each member's health checks once. It takes no lock, and changes nothing. */
export async function clusterStatus(
  run: Run,
  names: string[],
  selectors: Selectors,
  problems: Problems,
): Promise<MemberStatus[]> {
  const members = problems.attempt(() => selectMembers(run, names, selectors)) ?? [];
  await observeProviders(run, problems, []);
  const statusOf = async (
    install: Install,
  ): Promise<Pick<MemberStatus, 'status' | 'error'> & { version?: string | null }> => {
    const { server, name } = install;
    if (server.maintenance) return { status: 'maintenance' };
    const cluster = run.infra.clusters.get(name);
    const view = cluster && viewOf(run, cluster);
    if (view?.admits) await view.look();
    const record = (await storedOf(run, install))?.record;
    const amiss = (what: string): ProvisioningError => new ProvisioningError('unhealthy', what);
    if (!record)
      return {
        status: 'missing',
        error: amiss(run.fleet.isMissing(server) ? 'its server does not exist' : 'it is not installed'),
      };
    const { version } = record;
    if (record.state !== 'done')
      return { version, status: 'unfinished', error: amiss('its last change did not finish') };
    if (view?.admits && view.outsiders().includes(server))
      return { version, status: 'evicted', error: splitError(view) };
    if (!view?.isMember(server)) return { version, status: 'evicted', error: amiss('the roster does not list it') };
    const error = await checkHealth(run, server, installPlace(install), record);
    return { version, status: error ? 'unhealthy' : 'healthy', error };
  };
  return Promise.all(
    members.map(async (install): Promise<MemberStatus> => {
      const found = await statusOf(install).catch((error: unknown) => ({
        status: 'unreachable' as const,
        error: toProvisioningError(error),
      }));
      return { cluster: install.name, server: install.server.hostname, role: install.role, version: null, ...found };
    }),
  );
}
