import type { ServerSettings, SshSettings } from '../../schemas/source/server.js';
import { Problems } from '../base/errors/problems.js';
import { positionOf } from '../config/yaml/tree.js';
import type { MachineSpec } from '../providers/provider.js';
import { isResolved, referencesIn } from '../config/references/deferred.js';
import type { Facts } from '../render/values.js';
import type { Server } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';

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
    if (isResolved(value)) known[key] = value;
    else unknown.push(key);
  }
  const settings = known as unknown as ServerSettings;
  if (referencesIn([server.settings, server.account.settings]).length > 0)
    await checkResolved(workspace, server, settings, unknown);
  const present = server.installs.filter((install) => !install.absent);
  const login = withKey && server.account.type.traits.needsOperatorKey ? await hosts.targets.login(server) : undefined;
  const operatorKeys = login ? [await (await hosts.dialer()).publicKey(login)] : [];
  const { type } = server.account;
  const ssh = server.settings.ssh as Partial<SshSettings> | undefined;
  return {
    ...type.defaults?.(await values.accountSettings(server.account)),
    ...settings,
    needsHostKey: ssh?.host_key === undefined && ssh?.host_key_checking !== 'accept-new',
    authorizedKeys: [...operatorKeys, ...(settings.ssh_keys ?? [])],
    user: login?.user,
    clusterNames: present.filter(({ kind }) => kind === 'cluster').map(({ name }) => name),
    capabilities: [...new Set(present.flatMap((install) => install.package?.manifest.provides ?? []))],
    marks: { ...(server.protect && { protect: true }), ...workspace.infra.topologies?.marksOf(server) },
    unknown,
  };
}

/** When the files were read, the provider could not check the keys that hold a secret or an address. */
async function checkResolved(
  { values }: Workspace,
  server: Server,
  settings: ServerSettings,
  unknown: string[],
): Promise<void> {
  const { account } = server;
  const ssh = await values.setting(server, 'ssh', { lenient: true });
  const resolved = { ...settings, ...(ssh && isResolved(ssh) && { ssh }) };
  const objections = account.type.check?.(
    resolved,
    await values.accountSettings(account),
    isResolved(ssh) ? unknown : [...unknown, 'ssh'],
  );
  const problems = new Problems();
  for (const { key, message, hint } of objections ?? []) {
    problems.add('invalid_server', message, { position: positionOf(server.settings, key), hint });
  }
  problems.throwIfAny();
}
