import { ProvisioningError } from '../../base/errors/error.js';
import { hostAndPort } from '../../base/text/address.js';
import type { Route } from './route.js';

/** The server closed the connection before its SSH greeting, as sshd does with too many handshakes at once. */
export class ClosedBeforeGreeting extends ProvisioningError {}

/** As above, after OpenSSH's words for an address that it shuts out, or for too many handshakes. */
export class TurnedAway extends ClosedBeforeGreeting {}

/** The server and this client have no algorithm in common. */
export class NoCommonAlgorithm extends ProvisioningError {}

export function describe({ target, host, port, bastion }: Route): string {
  const address = hostAndPort(host, port) + (bastion ? `, through ${bastion.target.name}` : '');
  return `${target.name} (${address})`;
}

/** Shortens text from a server and removes its control characters, so that it is safe to print. */
export const briefly = (text: string): string =>
  text
    .replace(/\p{Cc}+/gu, ' ')
    .trim()
    .slice(0, 300);

export function unreachable(route: Route, reason: string): ProvisioningError {
  return new ProvisioningError('ssh_unreachable', `Cannot reach ${describe(route)}: ${briefly(reason)}`, {
    transient: true,
    hint: 'Check that the server runs, that its address and port are right, and that no firewall is in the way.',
  });
}

/** `said` is what the server sent in place of its greeting. */
export function closedBeforeGreeting(route: Route, said = ''): ProvisioningError {
  const Kind = said.startsWith('Not allowed at this time') ? TurnedAway : ClosedBeforeGreeting;
  const words = said === '' ? '' : `, saying "${briefly(said)}"`;
  return new Kind(
    'ssh_unreachable',
    `Cannot reach ${describe(route)}: it closed the connection before SSH began${words}`,
    {
      transient: true,
      hint: 'Its sshd may be starting or busy, or may shut your address out after failed logins (PerSourcePenalties). Try again in a minute.',
    },
  );
}

export const timedOut = (route: Route): ProvisioningError =>
  unreachable(route, `no answer in ${route.timeoutSeconds} s`);

export const connectionLost = (route: Route): ProvisioningError => unreachable(route, 'the connection was lost');

export function outOfFiles(name: string): ProvisioningError {
  return new ProvisioningError('ssh_unreachable', `Cannot reach ${name}: this process has too many open files`, {
    transient: true,
    hint: 'Raise `ulimit -n`, or lower --parallel.',
  });
}

export function noCommonAlgorithm(route: Route, reason: string): ProvisioningError {
  return new NoCommonAlgorithm('ssh_config_invalid', `Cannot talk to ${describe(route)}: ${briefly(reason)}`, {
    hint: 'Update its SSH server, or allow what it offers in ~/.ssh/config and leave `ssh.transport` at `auto`.',
  });
}

/** `notes` say why a key was left out, or what else the server asked for. */
export function loginRefused(route: Route, tried: string[], notes: string[]): ProvisioningError {
  const keys = tried.length === 0 ? 'no key' : tried.join(', ');
  const message = `${describe(route)} refused the login of ${route.user} with ${keys}`;
  const hint = "Check `ssh.user` and `ssh.key`, and that the key is in that user's authorized_keys.";
  return new ProvisioningError('ssh_login_refused', message, { details: notes.map(briefly), hint });
}

export function sessionRefused(route: Route): ProvisioningError {
  return new ProvisioningError('ssh_channel_refused', `${describe(route)} refused to run a command for ${route.user}`, {
    hint: 'Check MaxSessions in its sshd_config, and any restrictions on the key in authorized_keys.',
  });
}

export function forwardFailed(route: Route, to: string, reason: string, isForbidden: boolean): ProvisioningError {
  if (isForbidden) {
    return new ProvisioningError('ssh_channel_refused', `${describe(route)} does not allow forwarding to ${to}`, {
      hint: 'Check AllowTcpForwarding and PermitOpen in its sshd_config, and the options of the key in authorized_keys.',
    });
  }
  return new ProvisioningError('ssh_unreachable', `${describe(route)} cannot reach ${to}: ${briefly(reason)}`, {
    transient: true,
    hint: `Check that something listens there, and that ${route.target.name} has a way to it.`,
  });
}
