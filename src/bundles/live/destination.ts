import { ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import { firstRoleOf, type Cluster, type Server } from '../../config/settings/infra.js';
import { Skip, type StepContext } from '../../engine/graph/step.js';
import { readInstall, type Workspace } from '../../hosts/workspace.js';
import { readOutputs } from '../../packages/outputs.js';
import type { Connection } from '../../remote/ssh/types.js';
import { Api } from '../kubernetes/api.js';
import { Client } from '../kubernetes/client.js';
import { accessFrom, parseKubeconfig, type ClusterConfig } from '../kubernetes/kubeconfig.js';
import type { Dial } from '../kubernetes/transport.js';

/** Where a bundle goes: a cluster of the infra, or the one that a kubeconfig names. */
export type Destination = { cluster: Cluster; access?: never } | { cluster?: never; access: ClusterConfig };

/** The ids of the installs that make up the cluster, if it is one of the infra. */
export function installIdsOf(destination: Destination | undefined): string[] {
  return destination?.cluster?.members.map(({ id }) => id) ?? [];
}

export function notInstalled({ name }: Cluster): ProvisioningError {
  return new ProvisioningError('output_unavailable', `the cluster ${name} is not installed yet`, {
    hint: 'Install it first, or run "provisioning apply".',
  });
}

/** Connects to a cluster until the command ends. Returns undefined if it is the infra's, and not installed yet. */
export async function reach(
  workspace: Workspace,
  destination: Destination,
  context?: Pick<StepContext, 'failureOf'>,
): Promise<Api | undefined> {
  if (destination.access) return open(workspace, destination.access);
  return throughMember(workspace, destination.cluster, (access, dial) => open(workspace, access, dial), context);
}

/** Calls `use` with the kubeconfig of each member in turn, and a way to connect from there, until it succeeds. */
export async function throughMember<Result>(
  workspace: Workspace,
  cluster: Cluster,
  use: (access: ClusterConfig, dial: Dial) => Promise<Result>,
  context?: Pick<StepContext, 'failureOf'>,
): Promise<Result | undefined> {
  const members = firstRoleOf(cluster);
  let failure: unknown;
  for (const install of members.filter(({ server }) => !server.maintenance || members.length === 1)) {
    try {
      const stored = await readInstall(workspace, install);
      if (stored?.record.state !== 'done') continue;
      const outputs = await readOutputs(workspace, stored, install);
      const text = outputs.get('kubeconfig');
      if (text === undefined) {
        throw new ProvisioningError('missing_output', `${install.id} has no output "kubeconfig"`, {
          hint: suggest('kubeconfig', outputs.keys()),
        });
      }
      const access = accessFrom([parseKubeconfig(text, `the kubeconfig of ${install.id}`)], undefined);
      return await use(access, dialerFrom(workspace, install.server));
    } catch (error) {
      workspace.signal.throwIfAborted();
      failure ??= error;
    }
  }
  const cause = members.map(({ id }) => context?.failureOf(id)).find((id) => id !== undefined);
  if (cause !== undefined) throw new Skip(cause);
  if (failure instanceof Error) throw failure;
  return undefined;
}

export async function open(workspace: Workspace, access: ClusterConfig, dial?: Dial): Promise<Api> {
  const client = new Client(access, workspace.operator, workspace.signal, dial);
  workspace.hosts.onClose(() => client.close());
  // Try one request now, so that a bad connection fails once and not for each resource.
  await client.request('/api');
  return new Api(client);
}

/** Connects from the server, so the API needs no public address. A lost SSH connection is made again. */
export function dialerFrom(workspace: Workspace, server: Server): Dial {
  let current: Promise<Connection> | undefined;
  const connect = async (): Promise<Connection> => {
    const connection = await workspace.hosts.connect(server);
    workspace.hosts.onClose(() => connection.close());
    return connection;
  };
  return async (host, port) => {
    for (let attempt = 1; ; attempt++) {
      const connection = (current ??= connect());
      try {
        return await (await connection).forward(host, port);
      } catch (error) {
        if (current === connection) current = undefined;
        if (attempt === 2) throw error;
      }
    }
  };
}
