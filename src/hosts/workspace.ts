import type { Driver } from '../engine/driver.js';
import type { EventStream } from '../engine/events/stream.js';
import type { Operator } from '../base/operator.js';
import type { Values } from '../render/values.js';
import { installPlace } from '../remote/runner/place.js';
import type { Stored } from '../remote/runner/record.js';
import { serverStepId, type Infra, type Install, type Server } from '../config/settings/infra.js';
import type { Fleet } from './fleet.js';
import type { Hosts } from './hosts.js';
import type { TrafficSource } from './traffic.js';

/** An infra, and the means to reach what it describes. It lasts for one command. */
export interface Workspace {
  readonly infra: Infra;
  readonly values: Values;
  readonly fleet: Fleet;
  readonly hosts: Hosts;
  /** What sends clients to the servers. */
  readonly traffic: TrafficSource[];
  readonly driver: Driver;
  readonly events: EventStream;
  readonly operator: Operator;
  readonly signal: AbortSignal;
  /** True traces shell scripts. */
  readonly debug: boolean;
  /** True leaves out the drain hooks. */
  readonly skipsDrain: boolean;
}

/** Whether a server may be contacted: it is not in maintenance, nor known to be missing. */
export function isInService({ fleet }: Workspace, server: Server): boolean {
  return !server.maintenance && !fleet.isMissing(server);
}

/** True for a server that holds nothing: it does not exist, or a plan would have made it anew by now. */
export function isBlank({ fleet, driver }: Workspace, server: Server): boolean {
  const action = driver.upstream.pending(serverStepId(server.hostname))?.action;
  return fleet.isMissing(server) || (!server.orphan && (action === 'create' || action === 'replace'));
}

/** True for a stopped server that a plan would have started by now. What it holds is not known. */
export function isStarting(workspace: Workspace, server: Server): boolean {
  const isPending = workspace.driver.upstream.pending(serverStepId(server.hostname))?.action === 'update';
  return isPending && workspace.fleet.machineOf(server)?.state !== 'running';
}

/** Reads the records of those servers that answer at once. */
export async function readRecords(
  workspace: Workspace,
  servers: Server[],
  access = workspace.driver.readAccess,
): Promise<void> {
  const { driver, hosts } = workspace;
  const reachable = servers.filter((server) => isInService(workspace, server)).map((server) => hosts.of(server));
  // A large fleet is not connected to a second time only to read what this run has seen.
  const unread = reachable.filter((host) => access.lock || !host.isSetAside);
  await driver.unlessOffline(() => Promise.all(unread.map((host) => host.reach(access))));
}

/** What its server holds of an install. Throws if the server cannot be reached. */
export async function readInstall(workspace: Workspace, install: Install): Promise<Stored | undefined> {
  if (isBlank(workspace, install.server)) return undefined;
  const host = workspace.hosts.of(install.server);
  const failure = host.records ? undefined : await host.reach();
  if (failure) throw failure;
  return host.records?.get(installPlace(install));
}
