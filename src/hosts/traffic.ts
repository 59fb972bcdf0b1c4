// Keeps clients away from a server while it is down, and sends them to it once its packages are healthy.
import { ProvisioningError } from '../base/errors/error.js';
import type { Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { describePlace, installPlace } from '../remote/runner/place.js';
import { checkHealth, healthyPlaces } from './health.js';
import type { Watcher } from './perform.js';
import type { Workspace } from './workspace.js';

/** Why a server takes no traffic. After `pause` it is back in this run. After `end` its addresses are given up. */
export type Absence = 'pause' | 'stop' | 'end';

/** What sends clients to servers: the load balancers, or DNS. */
export interface TrafficSource {
  /** The steps that make what leads to this server. Empty if nothing does. */
  stepsOf(workspace: Workspace, server: Server): string[];
  /** What should lead to the server and does not, as in "the load balancer front". */
  missing(workspace: Workspace, server: Server): Promise<string[]>;
  /** Returns once clients are sent to it. */
  add(workspace: Workspace, server: Server, watcher: Watcher): Promise<void>;
  /** Returns once clients have had their time to go. True if any were sent to it. */
  remove(workspace: Workspace, server: Server, absence: Absence, watcher: Watcher): Promise<boolean>;
  /** The same for addresses that are about to be given up, and that are no server's. */
  release?(workspace: Workspace, addresses: string[], watcher: Watcher): Promise<void>;
}

/** The step that ends once all DNS records are written. */
export const ALL_RECORDS = 'dns';

export const trafficStepId = (hostname: string): string => `traffic/${hostname}`;

export async function missingTraffic(workspace: Workspace, server: Server): Promise<string[]> {
  return (await Promise.all(workspace.traffic.map((source) => source.missing(workspace, server)))).flat();
}

/** `changing` is a place that must be healthy before the traffic comes back, whatever it is now. */
export async function stopTraffic(
  workspace: Workspace,
  server: Server,
  watcher: Watcher,
  { absence, changing }: { absence: Absence; changing: string | undefined },
): Promise<void> {
  const host = workspace.hosts.of(server);
  const removals = await Promise.allSettled(
    workspace.traffic.map((each) => each.remove(workspace, server, absence, watcher)),
  );
  // Also after a failure, and for a server that is meant to go, so that a change which fails can give its traffic back.
  if (removals.some((each) => each.status === 'rejected' || each.value)) {
    const healthy = host.records ? await healthyPlaces(workspace, server) : [];
    host.servedWith = [...new Set([...healthy, ...(changing ? [changing] : [])])];
  }
  for (const each of removals) if (each.status === 'rejected') throw each.reason;
}

/** Sends clients to the server if it is ready for them. Otherwise it returns why not. */
export async function startTraffic(
  workspace: Workspace,
  server: Server,
  watcher: Watcher,
  { wait }: { wait: boolean },
): Promise<ProvisioningError | undefined> {
  const host = workspace.hosts.of(server);
  if ((await missingTraffic(workspace, server)).length > 0) {
    const blocker = await findBlocker(workspace, server, { wait, progress: watcher.progress });
    if (blocker) return blocker.with({ message: `${server.hostname} gets no traffic, since ${blocker.message}` });
    await Promise.all(workspace.traffic.map((source) => source.add(workspace, server, watcher)));
    host.hasJoined = true;
  }
  host.servedWith = undefined;
  return undefined;
}

/** The places of the packages that a server needs before it first gets traffic. */
export const servingPlaces = (server: Server): string[] =>
  presentInstalls([server])
    .filter(({ standsAlone }) => !standsAlone)
    .map(installPlace);

/** A server that this run has taken out must be as healthy as it was. Any other must have all of its packages, healthy. */
async function findBlocker(
  workspace: Workspace,
  server: Server,
  options: { wait: boolean; progress: Watcher['progress'] },
): Promise<ProvisioningError | undefined> {
  const host = workspace.hosts.of(server);
  await host.connect({});
  const places = host.servedWith ?? servingPlaces(server);
  const unfinished = host.servedWith ? undefined : places.find((place) => host.record(place)?.state !== 'done');
  if (unfinished) return new ProvisioningError('not_installed', `its ${describePlace(unfinished)} is not installed`);
  for (const place of places) {
    const record = host.record(place);
    const failure = record && (await checkHealth(workspace, server, place, record, options));
    if (failure) return failure.with({ message: `its ${describePlace(place)} is unhealthy: ${failure.message}` });
  }
  return undefined;
}
