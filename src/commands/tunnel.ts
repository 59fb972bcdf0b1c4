import { once } from 'node:events';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { resolvePath } from '../base/text/path.js';
import { quote } from '../base/text/shell.js';
import { openTunnel } from '../bundles/live/tunnel.js';
import { findCluster } from '../bundles/use.js';
import type { Cluster } from '../config/settings/infra.js';
import { workFolder } from '../config/settings/work-folder.js';
import { askProviders } from '../planner/context.js';
import type { Command } from './call.js';

/** Writes a kubeconfig, and keeps its tunnel until it is interrupted. The file goes with the tunnel. */
export const tunnel: Command = async (call) => {
  const { port, output, json } = call.flags;
  const workspace = await call.open();
  const { infra, signal } = workspace;
  const cluster = call.problems.attempt(() => findCluster(infra, call.args[0] ?? '', undefined)) as Cluster;
  call.problems.throwIfAny();
  await askProviders(workspace, call.problems);
  const { url, kubeconfig } = await openTunnel(workspace, cluster, port);
  const folder = output === undefined ? workFolder(infra.folder) : resolvePath('.', output);
  const file = join(folder, `${cluster.name}-tunnel.kubeconfig`);
  mkdirSync(folder, { recursive: true });
  await writeFileAtomic(file, kubeconfig, { mode: 0o600 });
  return {
    data: {},
    text: () => [],
    async stream(write) {
      const lines = [`export KUBECONFIG=${quote(file)}`, `# The API is at ${url} until you press Ctrl-C.`];
      await write(json ? [JSON.stringify({ kubeconfig: file, url })] : lines);
      if (!signal.aborted) await once(signal, 'abort');
      rmSync(file, { force: true });
    },
  };
};
