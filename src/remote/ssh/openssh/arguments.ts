import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { localAccount } from '../../../base/this-machine.js';
import { asArguments, configPath, literal } from '../client-options.js';
import { userConfigPath } from '../config/lookup.js';
import type { Offer } from '../keys/keyring.js';
import type { Route } from '../route.js';
import type { ConnectAttempt } from '../transport.js';

export const knownHostsIn = (folder: string): string => join(folder, 'known_hosts');
export const agentIn = (folder: string): string => join(folder, 'agent');
const controlIn = (folder: string): string => join(folder, 'control');

/** These override the user's configuration, so that ssh holds one connection, asks nothing, and writes no files. */
const FIXED = {
  BatchMode: 'yes',
  CheckHostIP: 'no',
  ClearAllForwardings: 'yes',
  ControlPersist: 'no',
  FingerprintHash: 'sha256',
  ForwardAgent: 'no',
  ForwardX11: 'no',
  GlobalKnownHostsFile: '/dev/null',
  HashKnownHosts: 'no',
  LogLevel: 'INFO',
  NoHostAuthenticationForLocalhost: 'no',
  RemoteCommand: 'none',
  RequestTTY: 'no',
  UpdateHostKeys: 'no',
  VerifyHostKeyDNS: 'no',
  AddKeysToAgent: 'no',
};
/** Overrides that are passed only if the user's configuration sets the option, since older versions of ssh refuse them. */
const NEWER: Record<string, string> = { forkafterauthentication: 'no', knownhostscommand: 'none' };

/** Arguments for the master process, which holds the connection. It trusts only the known_hosts in its folder. */
export function loginArguments(attempt: ConnectAttempt, folder: string, offer: Offer): string[] {
  const devices = offer.identities.flatMap(({ heldBy, file }) => (heldBy === 'device' && file ? file : []));
  // Always name a key file, so that ssh does not load its default keys. Our agent offers those where they apply.
  const keyFiles = devices.length > 0 ? devices : [join(folder, 'no-key')];
  return [
    ...options({ StrictHostKeyChecking: 'yes', IdentityAgent: agentIn(folder), IdentitiesOnly: 'no' }),
    ...options({ ControlMaster: 'yes', ControlPath: controlIn(folder) }),
    ...keyFiles.flatMap((file) => options({ IdentityFile: configPath(file) })),
    ...offer.certificateFiles.flatMap((file) => options({ CertificateFile: configPath(file) })),
    ...common(attempt, folder),
  ];
}

/** Arguments with which ssh writes the server's key to the known_hosts in its folder, and does not log in. */
export function probeArguments(attempt: ConnectAttempt, folder: string): string[] {
  const algorithms = attempt.check.algorithms().join(',');
  return [
    ...options({ StrictHostKeyChecking: 'accept-new', PreferredAuthentications: 'none', IdentityAgent: 'none' }),
    ...options({ ControlPath: 'none', IdentityFile: join(folder, 'no-key') }),
    ...(attempt.route.keywords.has('hostkeyalgorithms') ? [] : options({ HostKeyAlgorithms: algorithms })),
    ...common(attempt, folder),
  ];
}

/** Arguments for a session through the master. `ProxyCommand=false` keeps ssh from connecting itself if that is gone. */
export function sessionArguments(folder: string): string[] {
  return ['-F', '/dev/null', '-S', controlIn(folder), ...options({ ProxyCommand: 'false', EscapeChar: 'none' })];
}

function common({ route, bastion }: ConnectAttempt, folder: string): string[] {
  const proxyCommand = bastion?.proxyCommand ?? route.proxyCommand ?? 'none';
  return [
    ...configFile(route),
    ...options(FIXED),
    ...options(Object.fromEntries(Object.entries(NEWER).filter(([keyword]) => route.keywords.has(keyword)))),
    ...options({
      HostName: literal(route.host),
      ProxyCommand: proxyCommand,
      UserKnownHostsFile: knownHostsIn(folder),
      ConnectTimeout: String(route.timeoutSeconds),
      ServerAliveInterval: String(route.keepaliveSeconds),
      ServerAliveCountMax: String(route.keepaliveCount),
    }),
    ...['-N', '-l', route.user, '-p', String(route.port), '--', route.alias],
  ];
}

/** Names the configuration file where ssh would pick another: it looks in the account's home folder, and ignores HOME. */
function configFile({ target }: Route): string[] {
  if (!target.selfContained && homedir() === (localAccount()?.homedir ?? '')) return [];
  return ['-F', !target.selfContained && existsSync(userConfigPath()) ? userConfigPath() : '/dev/null'];
}

const options = (values: Record<string, string>): string[] => asArguments(Object.entries(values));
