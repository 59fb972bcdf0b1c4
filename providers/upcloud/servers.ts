import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { LABEL } from '../../src/providers/cloud/labels.js';
import { listed, type UpCloudApi } from './api.js';
import { toServer, type Details, type Server, type Summary } from './shapes.js';

const AT_ONCE = 8;

/** The list has no addresses or disks. Those are read one server at a time, and again only when it has changed. */
export class Servers {
  private readonly details = new Map<string, { stamp: string; server: Server }>();
  private changesMade = 0;

  constructor(private readonly api: UpCloudApi) {}

  async list(): Promise<Server[]> {
    const summaries = await this.api.pages<Summary>('/server', 'server', this.api.ofInfra);
    for (const id of this.details.keys()) if (!summaries.some(({ uuid }) => uuid === id)) this.details.delete(id);
    const servers: (Server | undefined)[] = [];
    while (summaries.length > 0) {
      servers.push(...(await Promise.all(summaries.splice(0, AT_ONCE).map((summary) => this.complete(summary)))));
    }
    return servers.filter((server) => server !== undefined);
  }

  async find(id: string): Promise<Server | undefined> {
    const reply = await unlessMissing(this.api.get<{ server: Details }>(`/server/${id}`));
    return reply && toServer(reply.server);
  }

  holderOf(volumeId: string): string | undefined {
    return [...this.details.values()].find(({ server }) => server.volumeIds.includes(volumeId))?.server.id;
  }

  modify({ id }: Server, changes: object): Promise<void> {
    return this.changing(id, this.api.call('PUT', `/server/${id}`, { server: changes }));
  }

  /** Awaits a request that changes a server or a disk, then forgets that server: the list may not show the change. */
  async changing(changedId: string, request: Promise<void>): Promise<void> {
    try {
      await request;
    } finally {
      this.changesMade++;
      for (const [id, { server }] of this.details) {
        if (id === changedId || changedId in server.busAddresses) this.details.delete(id);
      }
    }
  }

  private async complete(summary: Summary): Promise<Server | undefined> {
    const { labels } = listed(summary);
    const stamp = JSON.stringify([summary.state, summary.plan, labels]);
    const known = this.details.get(summary.uuid);
    // Always read a pending server again, since another run may be changing it.
    const isWorkedOn = LABEL.pending in labels && summary.state !== 'maintenance';
    if (known?.stamp === stamp && !isWorkedOn) return known.server;
    const changesBefore = this.changesMade;
    const found = await this.find(summary.uuid);
    const server = found && { ...found, createdAt: found.createdAt || (summary.created ?? 0) * 1000 };
    if (server && changesBefore === this.changesMade) this.details.set(server.id, { stamp, server });
    return server;
  }
}
