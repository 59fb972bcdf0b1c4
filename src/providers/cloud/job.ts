import { ProvisioningError } from '../../base/errors/error.js';
import { ApiError, unlessMissing } from './api-error.js';
import { nameOf, type CloudChange, type Changes } from './changes.js';
import type { Cloud, CloudContext, CloudServer, CloudVolume } from './cloud.js';
import { converge, type Move } from './converge.js';
import type { Inventory } from './inventory.js';
import { LABEL, withLabels } from './labels.js';
import type { Placement } from './placement.js';

/** @public The manual is generated from this. */
export const LONGEST_SHUTDOWN_MS = 120_000;

export interface Tools {
  cloud: Cloud;
  context: CloudContext;
  inventory: Inventory;
  changes: Changes;
  placement: Placement;
}

export type CloudPower = 'running' | 'stopped';

/** One piece of work on one server, under one deadline. Each move it names follows from the server as just seen. */
export class Job {
  private readonly askedToStop = new Map<string, number>();

  constructor(
    readonly tools: Tools,
    readonly hostname: string,
    readonly timeoutMs: number,
  ) {}

  run(next: () => Promise<Move | undefined>): Promise<void> {
    return converge(this.tools.context.waiter, { hostname: this.hostname, timeoutMs: this.timeoutMs, next });
  }

  /** Runs on the server with this id, whenever it is at rest. */
  runOn(id: string, next: (server: CloudServer) => Promise<Move | undefined> | Move | undefined): Promise<void> {
    return this.run(async () => {
      const server = (await this.tools.inventory.named(this.hostname)).find((each) => each.id === id);
      if (!server) throw new ProvisioningError('server_missing', `${this.hostname} (${id}) no longer exists`);
      if (server.state === 'broken') throw this.broken(server);
      return this.unrest(server) ?? next(server);
    });
  }

  broken({ id }: CloudServer, hint = '`server replace` makes a new one.'): ApiError {
    return new ApiError('failed', `The provider reports ${this.hostname} (${id}) as failed`, { hint });
  }

  /** A wait, if the server accepts no changes just now. */
  unrest({ state, locked, waitsFor = 'for the provider' }: CloudServer): Move | undefined {
    if (!locked && (state === 'running' || state === 'stopped')) return undefined;
    return { title: state === 'deleting' ? 'to be deleted' : waitsFor };
  }

  power(server: CloudServer, wanted: CloudPower): Move | undefined {
    const { cloud, context } = this.tools;
    if (server.state === wanted) return undefined;
    if (wanted === 'running') return { on: server.id, title: 'to start', run: () => cloud.start(server) };
    const now = context.waiter.now();
    const since = this.askedToStop.get(server.id) ?? now;
    this.askedToStop.set(server.id, since);
    // Cut the power after a while, since a system may ignore the request to shut down.
    const force = now - since >= Math.min(this.timeoutMs / 2, LONGEST_SHUTDOWN_MS);
    return {
      on: server.id,
      title: force ? 'to be switched off' : 'to shut down',
      run: () => cloud.stop(server, force),
    };
  }

  /** Makes the changes, with one restart for all that need it, and leaves the server as `power` says. */
  change(server: CloudServer, changes: CloudChange[], power: CloudPower): Move | undefined {
    const live = changes.find(({ needs }) => needs === 'nothing')?.move;
    if (live) return { ...live, on: server.id };
    const cold = changes.find(({ needs }) => needs === 'restart')?.move;
    if (!cold) return this.power(server, power);
    // The label tells a later run that the server is not meant to stay down.
    if (power === 'running' && !server.labels[LABEL.pending]) return this.setPending(server, 'restart');
    return this.power(server, 'stopped') ?? { ...cold, on: server.id };
  }

  setPending(server: CloudServer, job: 'restart' | undefined): Move | undefined {
    if (server.labels[LABEL.pending] === job) return undefined;
    const labels = withLabels(server.labels, { [LABEL.pending]: job });
    const title = `to be labelled ${job ? 'pending' : 'finished'}`;
    return { on: server.id, title, run: () => this.tools.inventory.setLabels(server, labels) };
  }

  volumeRenaming(volume: CloudVolume, server: CloudServer, hostname: string): Move {
    const { cloud, context } = this.tools;
    const name = context.owner.name(hostname, nameOf(volume));
    const labels = { ...volume.labels, [LABEL.host]: hostname, [LABEL.renamedWith]: server.id };
    const run = (): Promise<void> => cloud.volumes.rename(volume.id, name, labels);
    return { on: server.id, title: `for ${volume.id} to be labelled ${hostname}`, run };
  }

  /** The next move of a deletion: shut down, detach, delete. So volumes stay intact, and do not go with the server. */
  async removal(server: CloudServer, deleteVolumes = false): Promise<Move> {
    const { cloud, inventory } = this.tools;
    const { id: on, state, volumeIds } = server;
    if (server.locked || state === 'changing' || state === 'deleting') return this.unrest(server)!;
    // Undo a rename that was killed, so that all of its volumes are kept, or deleted, under the one hostname.
    const stray = await inventory.strayVolume(server);
    if (stray) return this.volumeRenaming(stray, server, this.hostname);
    if (state === 'running' && (volumeIds.length > 0 || cloud.needsStop.includes('delete'))) {
      return this.power(server, 'stopped')!;
    }
    const [attached] = volumeIds;
    if (attached) return { on, title: `to let go of ${attached}`, run: () => cloud.volumes.detach(attached, server) };
    // Delete volumes before the server: once that is gone, a repeated command would find nothing left to do.
    const volumes = deleteVolumes ? await inventory.volumes(this.hostname) : [];
    const doomed = volumes.find(({ serverId = on }) => serverId === on);
    if (doomed)
      return { on, title: `for ${doomed.id} to go`, run: () => unlessMissing(cloud.volumes.remove(doomed.id)) };
    return { on, title: 'to be deleted', run: () => unlessMissing(cloud.deleteServer(server)) };
  }
}
