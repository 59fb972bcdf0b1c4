import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import { Skip, type StepContext } from '../../engine/graph/step.js';
import { Api } from '../kubernetes/api.js';
import { Client } from '../kubernetes/client.js';
import { accessFrom, parseKubeconfig, readKubeconfig, type ClusterConfig } from '../kubernetes/kubeconfig.js';
import type { Dial } from '../kubernetes/transport.js';
import { firstRoleOf, type Cluster, type Server } from '../../config/settings/infra.js';
import type { Connection } from '../../remote/ssh/types.js';
import { readOutputs } from '../../packages/outputs.js';
import { readInstall, type Workspace } from '../../hosts/workspace.js';
import { resolvePath } from '../../base/text/path.js';
import type { Bundle } from '../bundle.js';

/** Where a bundle goes: a cluster of the infra, or the one that a kubeconfig names. */
export type Destination = { cluster: Cluster } | { access: ClusterConfig };

/** Reads no more than files. Nothing is guessed: a bundle must not land on whichever cluster was used last. */
export function accessFor(bundle: Bundle, file: string | undefined, context: string | undefined): ClusterConfig {
  const listed = (process.env.KUBECONFIG ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((each) => resolve(each));
  const existing = listed.filter((each) => existsSync(each));
  const usual = context === undefined ? [] : [resolvePath('.', '~/.kube/config')];
  const files = file !== undefined ? [file] : ([existing, listed, usual].find((each) => each.length > 0) ?? []);
  if (files.length > 0) return accessFrom(files.map(readKubeconfig), context);
  throw new ProvisioningError('no_cluster', `nothing says which cluster the bundle ${bundle.name} is for`, {
    hint: 'Name one of the infra with "cluster:" in the bundle, or use --kubeconfig, --context or KUBECONFIG.',
  });
}

/** Undefined where the infra's cluster is not installed. The connection ends with the command. */
export async function reach(
  workspace: Workspace,
  destination: Destination,
  context?: Pick<StepContext, 'failureOf'>,
): Promise<Api | undefined> {
  if ('access' in destination) return open(workspace, destination.access);
  const members = firstRoleOf(destination.cluster);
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
      return await open(workspace, access, dialerFrom(workspace, install.server));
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

async function open(workspace: Workspace, access: ClusterConfig, dial?: Dial): Promise<Api> {
  const client = new Client(access, workspace.operator, workspace.signal, dial);
  workspace.hosts.onClose(() => client.close());
  // One failure here says more than the same failure for each resource.
  await client.request('/api');
  return new Api(client);
}

/** Connects from the server, so the API needs no public address. A lost SSH connection is made again. */
function dialerFrom(workspace: Workspace, server: Server): Dial {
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
