import { ProvisioningError } from '../../base/errors/error.js';
import { groupBy } from '../../base/group.js';
import type { Machine } from '../provider.js';
import type { Cloud, CloudContext, CloudServer, CloudVolume } from './cloud.js';
import { LABEL, marksOf, type Labels } from './labels.js';
import { Poller } from './poller.js';

/** How long a run that lost a race may take to remove its own copy of a server. */
const WITHDRAWAL_MS = 180_000;
const RECENT_MS = 10_000;

export const hostnameOf = ({ labels }: { labels: Labels }): string => labels[LABEL.host] ?? '';

/** A volume is renamed before its server, and is still that server's in between. */
export function belongsTo(volume: CloudVolume, server: CloudServer): boolean {
  if (hostnameOf(volume) === hostnameOf(server)) return true;
  return volume.labels[LABEL.renamedWith] === server.id && (volume.serverId ?? server.id) === server.id;
}

export const isHalfMade = ({ labels }: CloudServer): boolean => labels[LABEL.pending] === 'create';

/** What the account owns, read from the labels with one list for all who ask. */
export class Inventory {
  private readonly serverPoller: Poller<CloudServer>;
  private readonly volumePoller: Poller<CloudVolume>;
  private latest = { servers: [] as CloudServer[], at: -Infinity };
  /** Undefined for a volume that is someone else's. A volume's name and device never change. */
  private readonly seenVolumes = new Map<string, CloudVolume | undefined>();

  constructor(
    private readonly cloud: Cloud,
    private readonly context: CloudContext,
  ) {
    const { waiter } = context;
    const servers = async (): Promise<CloudServer[]> => {
      this.latest = { servers: await cloud.servers(), at: waiter.now() };
      return this.latest.servers;
    };
    this.serverPoller = new Poller(waiter, servers, cloud.pace);
    this.volumePoller = new Poller(waiter, () => cloud.volumes.list(), cloud.pace);
  }

  async servers(): Promise<CloudServer[]> {
    return this.own(await this.serverPoller.next());
  }

  /** As of the last list. */
  known(): CloudServer[] {
    return this.own(this.latest.servers);
  }

  async recent(): Promise<CloudServer[]> {
    return this.context.waiter.now() - this.latest.at < RECENT_MS ? this.known() : this.servers();
  }

  /** The oldest first. There is more than one only after a race or a lost reply. */
  async named(hostname: string): Promise<CloudServer[]> {
    return candidates((await this.servers()).filter((server) => hostnameOf(server) === hostname));
  }

  /** As of the last list: this infra's server of that name under another account. */
  elsewhere(hostname: string): CloudServer | undefined {
    const { owner } = this.context;
    return this.latest.servers.find(
      ({ labels }) => labels[LABEL.infra] === owner.infra && labels[LABEL.host] === hostname && !owner.owns(labels),
    );
  }

  async setLabels(server: CloudServer, labels: Labels): Promise<void> {
    await this.cloud.setLabels(server, labels);
    for (const each of [server, ...this.known()]) if (each.id === server.id) each.labels = labels;
  }

  async volumes(hostname?: string): Promise<CloudVolume[]> {
    const volumes = this.context.shared
      .own(await this.volumePoller.next())
      .filter(({ labels }) => labels[LABEL.volume]);
    for (const volume of volumes) this.seenVolumes.set(volume.id, volume);
    return volumes.filter((volume) => hostname === undefined || hostnameOf(volume) === hostname);
  }

  /** The server's volumes, attached or kept. */
  async volumesOf(server: CloudServer): Promise<CloudVolume[]> {
    return (await this.volumes()).filter((volume) => belongsTo(volume, server));
  }

  /** A volume of the server that a killed rename has left under another hostname. It asks only if it has seen one. */
  async strayVolume(server: CloudServer): Promise<CloudVolume | undefined> {
    const isStray = (volume: CloudVolume | undefined): boolean =>
      volume !== undefined && belongsTo(volume, server) && hostnameOf(volume) !== hostnameOf(server);
    return [...this.seenVolumes.values()].some(isStray) ? (await this.volumes()).find(isStray) : undefined;
  }

  async machines(): Promise<Machine[]> {
    for (let looks = 0; ; looks++) {
      const groups = [...groupBy(await this.servers(), hostnameOf).values()].map(candidates);
      const clashes = groups.filter((group) => group.length > 1 && !group.every(isHalfMade));
      for (const group of clashes) this.expectWithdrawal(group);
      if (clashes.length === 0) return this.describe(groups.flatMap((group) => group.slice(0, 1)));
      await this.context.waiter.pause(looks);
    }
  }

  /** A half-made twin of a finished server is an error, unless it is so young that its maker may still remove it. */
  expectWithdrawal(twins: CloudServer[]): void {
    const isYoung = (server: CloudServer): boolean =>
      Math.abs(this.context.waiter.now() - server.createdAt) < WITHDRAWAL_MS;
    const halfMade = twins.filter(isHalfMade);
    if (halfMade.length === twins.length - 1 && halfMade.every(isYoung)) return;
    const hostname = hostnameOf(twins[0]!);
    const ids = twins.map((server) => (isHalfMade(server) ? `${server.id} (half-made)` : server.id)).join(', ');
    throw new ProvisioningError('duplicate_server', `More than one server is labelled ${hostname}: ${ids}`, {
      hint: 'Delete the wrong one at the provider, or take its provisioning labels off.',
    });
  }

  private own(servers: CloudServer[]): CloudServer[] {
    return this.context.shared.own(servers).filter(hostnameOf);
  }

  private async describe(servers: CloudServer[]): Promise<Machine[]> {
    const unseen = servers.flatMap(({ volumeIds }) => volumeIds).filter((id) => !this.seenVolumes.has(id));
    if (unseen.length > 0) await this.volumes();
    // Remember foreign volumes too, so that they do not cause another list.
    for (const id of unseen) this.seenVolumes.set(id, this.seenVolumes.get(id));
    return servers.map((server) => {
      const unfinished = LABEL.pending in server.labels && server.state !== 'deleting';
      return {
        id: server.id,
        hostname: hostnameOf(server),
        state: unfinished ? 'pending' : STATES[server.state],
        unfinished,
        publicIp: server.publicIp,
        publicIpv6: server.publicIpv6,
        privateIp: server.privateIp,
        marks: marksOf(server.labels),
        hostKeys: server.hostKeys?.length ? server.hostKeys : undefined,
        defaultUser: server.labels[LABEL.user] ?? server.defaultUser,
        endpoint: server.endpoint,
        createdAt: server.createdAt,
        volumes: server.volumeIds
          .flatMap((id) => this.seenVolumes.get(id) ?? [])
          .map(({ labels, device }) => ({ name: labels[LABEL.volume] ?? '', device })),
      };
    });
  }
}

const STATES: Record<CloudServer['state'], Machine['state']> = {
  running: 'running',
  stopped: 'stopped',
  changing: 'pending',
  deleting: 'pending',
  broken: 'unknown',
  unknown: 'unknown',
};

/** The servers of one hostname, oldest first. One that is being deleted counts only when there is no other. */
function candidates(twins: CloudServer[]): CloudServer[] {
  const staying = twins.filter(({ state }) => state !== 'deleting');
  return staying.length === 0
    ? twins.slice(0, 1)
    : staying.sort((a, b) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1));
}
