import type { ServerSettings } from '../../schemas/source/server.js';
import type { MachineSpec } from '../providers/provider.js';
import { isSettled } from '../references/deferred.js';
import type { Facts } from '../render/values.js';
import type { Server } from '../settings/infra.js';
import type { Workspace } from './run.js';

const NOT_FOR_PROVIDERS = ['ssh', 'sudo_password', 'taskservs', 'clusters'];

/** What a provider needs to make or compare a server. With lenient facts, keys that are not known are left out. */
export async function machineSpecOf(
  workspace: Workspace,
  server: Server,
  facts: Facts,
  { withKey = true } = {},
): Promise<MachineSpec> {
  const { values, hosts } = workspace;
  const known: Record<string, unknown> = {};
  const unknown: string[] = [];
  for (const key of Object.keys(server.settings).filter((each) => !NOT_FOR_PROVIDERS.includes(each))) {
    const value = await values.setting(server, key as keyof ServerSettings, facts);
    if (isSettled(value)) known[key] = value;
    else unknown.push(key);
  }
  const settings = known as unknown as ServerSettings;
  const present = server.installs.filter((install) => !install.absent);
  const login = withKey && server.account.type.traits.needsOperatorKey ? await hosts.targets.login(server) : undefined;
  const operatorKeys = login ? [await (await hosts.dialer()).publicKey(login)] : [];
  return {
    ...settings,
    authorizedKeys: [...operatorKeys, ...(settings.ssh_keys ?? [])],
    user: login?.user,
    clusterNames: present.filter(({ kind }) => kind === 'cluster').map(({ name }) => name),
    capabilities: [...new Set(present.flatMap((install) => install.package?.manifest.provides ?? []))],
    marks: { ...(server.protect && { protect: true }), ...workspace.infra.topologies?.marksOf(server) },
    unknown,
  };
}
