// A port on this machine that leads to the private API of a cluster, by way of SSH to any of its members.
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { messageOf, ProvisioningError } from '../../base/errors/error.js';
import { firstRoleOf, type Cluster } from '../../config/settings/infra.js';
import type { Workspace } from '../../hosts/workspace.js';
import type { ClusterConfig } from '../kubernetes/kubeconfig.js';
import { toYaml } from '../kubernetes/write-yaml.js';
import { withoutUndefined } from '../manifest.js';
import { dialerFrom, notInstalled, open, throughMember } from './destination.js';

/** Opens the tunnel until the command ends, on `port` or on a free one. Returns the text of a kubeconfig for it. */
export async function openTunnel(
  workspace: Workspace,
  cluster: Cluster,
  port = 0,
): Promise<{ url: string; kubeconfig: string }> {
  const access = await throughMember(workspace, cluster, async (found, dial) => {
    await open(workspace, found, dial);
    return found;
  });
  if (!access) throw notInstalled(cluster);
  const host = access.server.hostname.replace(/^\[|\]$/g, '');
  let dials = firstRoleOf(cluster).map(({ server }) => dialerFrom(workspace, server));
  const pass = async (socket: Socket): Promise<void> => {
    let failure: unknown;
    for (const dial of dials) {
      try {
        const remote = await dial(host, Number(access.server.port || 443));
        // The member that has answered is asked first from now on.
        dials = [dial, ...dials.filter((other) => other !== dial)];
        return void pipeline(socket, remote, socket, () => undefined);
      } catch (error) {
        failure ??= error;
      }
    }
    socket.destroy();
    workspace.events.warn(`no member of ${cluster.name} leads to its API just now: ${messageOf(failure)}`);
  };
  const listener = createServer({ noDelay: true }, (socket) => void pass(socket.on('error', () => socket.destroy())));
  try {
    await once(listener.listen(port, '127.0.0.1'), 'listening');
  } catch (error) {
    throw new ProvisioningError('usage', `cannot listen on the port ${port}: ${messageOf(error)}`);
  }
  workspace.hosts.onClose(() => void listener.close());
  const url = `https://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  return {
    url,
    kubeconfig: kubeconfigOf(`${workspace.infra.name}-${cluster.name}`, url, access.serverName ?? host, access),
  };
}

function kubeconfigOf(
  name: string,
  url: string,
  serverName: string,
  { ca, insecure, credentials }: ClusterConfig,
): string {
  const encoded = (text: string | undefined): string | undefined => text && Buffer.from(text).toString('base64');
  const cluster = {
    server: url,
    'tls-server-name': serverName,
    'certificate-authority-data': encoded(ca),
    'insecure-skip-tls-verify': insecure || undefined,
  };
  const user = {
    'client-certificate-data': encoded(credentials.cert),
    'client-key-data': encoded(credentials.key),
    token: /^Bearer (.*)/.exec(credentials.authorization ?? '')?.[1],
  };
  const entries = {
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
  return toYaml(withoutUndefined({ apiVersion: 'v1', kind: 'Config', 'current-context': name, ...entries }));
}
