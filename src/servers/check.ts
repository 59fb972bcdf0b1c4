// Finds the mistakes in servers' settings before any server is made.
import type { ServerSettings } from '../../schemas/source/server.js';
import { Problems } from '../base/errors/problems.js';
import { groupBy } from '../base/group.js';
import type { Workspace } from '../hosts/workspace.js';
import { childOf, positionOf } from '../config/yaml/tree.js';
import type { MachineSpec } from '../providers/provider.js';
import type { Server } from '../config/settings/infra.js';
import { STAND_INS } from '../config/topologies/variables.js';
import { hostnamesOf, list } from '../base/text/words.js';
import { machineSpecOf } from './machine-spec.js';

const LOGIN_KEYS = ['ssh', 'network_public_ip', 'network_private_ip'];

/** Resolves what reaching the servers needs. An offline command checks all of their keys instead, as far as it can. */
export async function checkServers({ values }: Workspace, servers: Server[], problems: Problems): Promise<void> {
  const lenient = values.offline;
  for (const server of servers.filter(({ maintenance }) => !maintenance)) {
    let keys = LOGIN_KEYS;
    if (lenient) keys = Object.keys(server.settings).filter((key) => key !== 'taskservs' && key !== 'clusters');
    for (const key of keys) {
      await values
        .setting(server, key as keyof ServerSettings, { lenient, early: true })
        .catch((error: unknown) => problems.note(error));
    }
  }
  if (lenient) return;
  for (const account of new Set(servers.map((server) => server.account))) {
    try {
      await values.unlock(account.settings);
      // This names every missing secret, since accountSettings stops at the first.
      values.resolveOrNote(account.settings, {}, problems);
      await values.accountSettings(account);
    } catch (error) {
      problems.note(error);
    }
  }
}

/** Before anything is created: the key must work, and the providers must offer what the settings ask for. */
export async function checkCreatable(workspace: Workspace, servers: Server[]): Promise<void> {
  const { fleet } = workspace;
  const problems = new Problems();
  warnOfPersonalLogin(workspace, servers);
  for (const [account, own] of groupBy(servers, (server) => server.account)) {
    const specs: MachineSpec[] = [];
    for (const server of own) {
      const spec = await machineSpecOf(workspace, server, { ...fleet.facts, early: true }).catch((error: unknown) =>
        problems.note(error),
      );
      if (spec) specs.push(spec);
    }
    if (specs.length === 0) continue;
    for (const { hostname, key, message, hint } of await fleet.accountOf({ account }).checkCatalogue(specs)) {
      const settings = fleet.server(hostname)?.settings ?? {};
      problems.add('invalid_server', message, {
        position: positionOf(settings, key in settings ? key : 'hostname'),
        hint,
      });
    }
  }
  problems.throwIfAny();
}

/** A new server gets only the account that its maker logs in as, which can lock the others out. */
function warnOfPersonalLogin({ events }: Workspace, servers: Server[]): void {
  const user = process.env.PROVISIONING_SSH_USER;
  const shared = servers.filter(
    ({ account, settings }) =>
      account.type.traits.needsOperatorKey && settings.ssh_keys !== undefined && childOf(settings.ssh, 'user') !== user,
  );
  if (!user || shared.length === 0) return;
  events.warn(
    `PROVISIONING_SSH_USER makes ${user} the login of ${list(hostnamesOf(shared), 3)}, and only that account gets ssh_keys. To share one login, unset it and set ssh.user`,
  );
}

/** A cloud lets everything in unless it is told otherwise. */
export function warnOfOpenServers({ events }: Workspace, servers: Server[]): void {
  const open = servers.filter(({ account, settings, installs, absent: isAbsent }) => {
    const isCloud = account.type.traits.needsOperatorKey && !STAND_INS.includes(account.typeName);
    const hasTaskserv = installs.some(({ packageName, absent }) => packageName === 'firewall' && !absent);
    return isCloud && !isAbsent && settings.public_ip !== false && settings.firewall === undefined && !hasTaskserv;
  });
  if (open.length === 0) return;
  const names = list(hostnamesOf(open), 3);
  events.warn(
    `no firewall guards ${names}: whatever listens on a public address is open to the internet. Set "firewall", or add the taskserv "firewall"`,
  );
}
