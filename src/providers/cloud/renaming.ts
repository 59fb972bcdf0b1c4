import { ProvisioningError } from '../../base/errors/error.js';
import { expectDistinctVolumes, hostnameTaken } from '../rename-conflicts.js';
import { nameOf } from './changes.js';
import type { CloudServer, CloudVolume } from './cloud.js';
import type { Move } from './converge.js';
import { belongsTo, hostnameOf } from './inventory.js';
import type { Job } from './job.js';
import { LABEL } from './labels.js';

/** Gives a server and its volumes another hostname. The server's label comes last, since that is what it is listed by. */
export class Renaming {
  private hasSetName = false;

  constructor(
    private readonly job: Job,
    private readonly id: string,
    private readonly hostname: string,
  ) {}

  async next(): Promise<Move | undefined> {
    const { job, id, hostname } = this;
    const { inventory } = job.tools;
    const servers = await inventory.servers();
    const server = servers.find((each) => each.id === id);
    if (!server) throw new ProvisioningError('server_missing', `${job.hostname} (${id}) no longer exists`);
    if (hostnameOf(server) === hostname) return undefined;
    if (server.state === 'broken') throw job.broken(server);
    if (servers.some((each) => hostnameOf(each) === hostname)) throw hostnameTaken(job.hostname, hostname);
    const unrest = job.unrest(server);
    if (unrest) return unrest;

    const volumes = await this.volumesOf(server);
    // The name goes first, since a cloud may refuse it. Nothing has changed then.
    if (!this.hasSetName) return { on: id, title: `to be named ${hostname}`, run: () => this.setName(server) };
    const volume = volumes.find((each) => hostnameOf(each) !== hostname);
    if (volume) return job.volumeRenaming(volume, server, hostname);
    const labels = { ...server.labels, [LABEL.host]: hostname };
    return { on: id, title: `to be labelled ${hostname}`, run: () => inventory.setLabels(server, labels) };
  }

  private async setName(server: CloudServer): Promise<void> {
    await this.job.tools.cloud.setName(server, this.hostname);
    this.hasSetName = true;
  }

  /** Those that it brings along, attached or kept. It throws if one of them cannot have the new hostname. */
  private async volumesOf(server: CloudServer): Promise<CloudVolume[]> {
    const volumes = await this.job.tools.inventory.volumes();
    const brought = volumes.filter((volume) => belongsTo(volume, server));
    const kept = volumes.filter((volume) => hostnameOf(volume) === this.hostname && !brought.includes(volume));
    expectDistinctVolumes(this.job.hostname, this.hostname, brought.map(named), kept.map(named));
    return brought;
  }
}

const named = (volume: CloudVolume): { id: string; name: string } => ({ id: volume.id, name: nameOf(volume) });
