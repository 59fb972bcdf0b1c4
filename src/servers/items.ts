import type { Machine } from '../providers/provider.js';
import type { Server } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';

export interface ServerItem {
  hostname: string;
  provider: string;
  public_ip: string | null;
  private_ip: string | null;
  state: Machine['state'] | 'missing';
  /** Where SSH answers, if the provider says so. */
  ssh_port?: number;
  labels: Record<string, string>;
  /** Owned, but no longer in the settings. */
  orphan?: true;
}

/** As last seen. A static server counts as running only once it has answered. */
export function serverItems({ fleet, hosts }: Workspace, servers: Server[]): ServerItem[] {
  return servers.map((server) => {
    const machine = fleet.knownMachine(server);
    const state = fleet.failureOf(server) ? 'unknown' : (machine?.state ?? 'missing');
    return {
      hostname: server.hostname,
      provider: server.account.name,
      public_ip: machine?.publicIp ?? null,
      private_ip: machine?.privateIp ?? null,
      state: state === 'unknown' && hosts.of(server).records ? 'running' : state,
      ssh_port: machine?.endpoint?.port,
      labels: server.labels,
      ...(server.orphan && { orphan: true }),
    };
  });
}
