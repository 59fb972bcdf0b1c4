// What follows a change on a server: waiting until all is healthy again, and undraining.
import { messageOf, type ProvisioningError } from '../base/errors/error.js';
import type { Server } from '../config/settings/infra.js';
import type { Io } from '../engine/unit.js';
import { isDrained, undrain } from '../hosts/drain.js';
import { checkHealth } from '../hosts/health.js';
import type { Workspace } from '../hosts/workspace.js';
import { describePlace } from '../remote/runner/place.js';
import type { GuardedCluster } from './guarded-cluster.js';

export interface Recovery {
  /** The clusters that were healthy on the server before. */
  clusters: GuardedCluster[];
  /** The places of the taskservs that must be healthy too. */
  places: string[];
  /** False where this change has not drained the server. It is then undrained only if it is healthy at once. */
  hasDrained: boolean;
}

export async function recover(workspace: Workspace, server: Server, recovery: Recovery, io: Io): Promise<void> {
  const check = async (place: string, wait: boolean): Promise<ProvisioningError | undefined> => {
    const record = await workspace.hosts.of(server).use(io.access, (session) => session.stored(place)?.record);
    const progress = (message: string): void => io.progress(`${describePlace(place)}: ${message}`);
    return record && checkHealth(workspace, server, place, record, { wait, progress });
  };
  const requireHealthy = async (place: string): Promise<void> => {
    const failure = await check(place, true);
    if (failure) throw failure.with({ message: `the ${describePlace(place)} did not recover: ${failure.message}` });
  };

  let waits = recovery.hasDrained;
  for (const cluster of recovery.clusters) {
    if (!(await cluster.willUpdate(server))) {
      await requireHealthy(cluster.place);
    } else if (await check(cluster.place, false)) {
      // It may need its own update to work again, as with a new password. It counts as down until then.
      cluster.budget.markDown(server.hostname, 'is unhealthy');
      waits = false;
    }
  }
  for (const place of recovery.places) await requireHealthy(place);
  const blocker = await undrain(workspace, server, io, { wait: waits });
  if (blocker && waits) throw blocker;
}

/** After a failed change: lets work come back if the server is healthy all the same. */
export async function undrainOrWarn(workspace: Workspace, server: Server, io: Io): Promise<void> {
  if (!isDrained(workspace, server) && !workspace.hosts.of(server).servedWith) return;
  // The step's last lines of output are shown with its error, and must stay those of what has failed.
  const quiet = { ...io, output: () => undefined };
  const reason = await undrain(workspace, server, quiet, { wait: false }).then(
    (blocker) => blocker?.message,
    (error: unknown) => `${server.hostname} stays drained: ${messageOf(error)}`,
  );
  if (reason !== undefined) workspace.events.warn(`${reason}. The next "provisioning apply" undrains it once it can`);
}
