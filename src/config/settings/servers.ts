import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Problems } from '../../base/errors/problems.js';
import { LIMITS } from '../../base/limits.js';
import { childOf, entriesOf, mapChildren, merge, positionOf, positionsOf, type Tree } from '../yaml/tree.js';
import { isResolved } from '../references/deferred.js';
import { DEFAULT_PROVIDER } from './accounts.js';
import { addDependencies } from './dependencies.js';
import type { InfraDraft, Server } from './infra.js';
import { checkFormerNames } from './former-names.js';
import { listedInstalls } from './installs.js';

export function addServers(infra: InfraDraft, problems: Problems): void {
  const { servers = [], defaults_servers: defaults = {} } = infra.settings;
  if (servers.length > LIMITS.servers) {
    const position = positionOf(infra.settings, 'servers', 'key');
    return problems.add('over_limit', `an infra can have at most ${LIMITS.servers} servers`, { position });
  }
  const hostnames = new Map<string, Tree>();
  const privateAddresses = new Map<string, Tree>();
  for (const written of servers) {
    const settings = merge(defaults, written) as Tree & ServerSettings;
    const account = infra.accounts.get(settings.provider ?? DEFAULT_PROVIDER);
    if (settings.hostname === undefined) continue;
    // Compare hostnames in lower case, since DNS and some file systems ignore case.
    if (!isFirst(hostnames, settings.hostname.toLowerCase(), settings, 'hostname', problems) || !account) continue;
    if (typeof settings.network_private_ip === 'string' && settings.state !== 'absent') {
      const address = `${account.name} ${settings.network_private_ip}`;
      isFirst(privateAddresses, address, settings, 'network_private_ip', problems);
    }
    addServer(infra, written, problems);
  }
  checkFormerNames(infra, problems);
}

export function addServer(infra: InfraDraft, written: ServerSettings, problems: Problems): Server | undefined {
  const { defaults_servers: defaults = {} } = infra.settings;
  const settings = merge(defaults, written) as Tree & ServerSettings;
  const account = infra.accounts.get(settings.provider ?? DEFAULT_PROVIDER);
  if (!account) return undefined;
  const server: Server = {
    hostname: settings.hostname,
    renamedFrom: settings.renamed_from,
    account,
    labels: settings.labels ?? {},
    absent: settings.state === 'absent',
    maintenance: settings.maintenance ?? false,
    protect: settings.protect ?? false,
    settings,
    installs: [],
  };
  server.installs = listedInstalls(infra, server, [defaults, written], problems);
  addDependencies(infra, server, problems);
  checkWithProvider(server, problems);
  warnOfUnmountedVolumes(infra, server);
  infra.servers.set(server.hostname, server);
  for (const install of server.installs) infra.installs.set(install.id, install);
  return server;
}

function isFirst(seen: Map<string, Tree>, value: string, settings: Tree, key: string, problems: Problems): boolean {
  const earlier = seen.get(value);
  if (!earlier) {
    seen.set(value, settings);
    return true;
  }
  problems.add('duplicate', `two servers have the ${key} ${String(settings[key])}`, {
    position: positionOf(settings, key),
    related: positionsOf(earlier, key),
    hint: 'Each server needs its own.',
  });
  return false;
}

function checkWithProvider({ account, settings, absent, hostname, installs }: Server, problems: Problems): void {
  if (account.type.traits.isDnsOnly) {
    const position = positionOf(settings, 'provider');
    return problems.add('invalid_server', `the provider ${account.typeName} has only DNS, and no servers`, {
      position,
    });
  }
  if (absent) return;
  const settled = (tree: object): object =>
    mapChildren(tree, (value) => (isResolved(value) ? value : undefined)) as object;
  const unknown = Object.keys(settings).filter((key) => !isResolved(settings[key]));
  const objections = account.type.check?.(settled(settings), settled(account.settings), unknown) ?? [];
  for (const { key, message, hint } of objections) {
    const position = positionOf(settings, key in settings ? key : 'hostname');
    problems.add('invalid_server', message, { position, hint });
  }
  if (!account.type.traits.onOperatorMachine) return;
  for (const install of installs.filter((each) => each.package?.manifest.privileged && !each.absent)) {
    problems.add('privileged_on_local', `${install.packageName} needs root, and ${hostname} is a local server`, {
      position: install.locate(),
      hint: 'A local server is your own machine. Rehearse this package with "provider: container" or "provider: qemu".',
    });
  }
}

/** Warns of a volume that nothing mounts. Its data would land on the root disk, and be lost with the server. */
function warnOfUnmountedVolumes(infra: InfraDraft, { hostname, account, settings, installs, absent }: Server): void {
  const hasDisks = account.type.traits.needsOperatorKey && account.typeName !== 'container';
  const wantsMount = entriesOf(settings.storages).some(([, storage]) => childOf(storage, 'mount_path'));
  if (absent || !hasDisks || !wantsMount || installs.some(({ name }) => name === 'storage')) return;
  infra.warnings.push(`nothing mounts the storages of ${hostname}: add "storage" to its taskservs`);
}
