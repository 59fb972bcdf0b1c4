import { hasCode, messageOf, ProvisioningError } from '../../base/errors/error.js';
import type { Operator } from '../../base/operator.js';
import { Bastions } from './bastions.js';
import { SshConfig } from './config/lookup.js';
import { NoCommonAlgorithm, outOfFiles } from './failures.js';
import { isOutOfFiles } from './files.js';
import { HostKeys } from './host-keys/host-keys.js';
import { KeyIsLocked } from './keys/identity.js';
import { Keyring, type Offer } from './keys/keyring.js';
import { opensshTransport } from './openssh/transport.js';
import { Pacer } from './pacing.js';
import { findRoute, type Route } from './route.js';
import { ssh2Transport } from './ssh2/transport.js';
import type { ConnectAttempt, Link, Transport } from './transport.js';
import type { Connection, SshTarget } from './types.js';
import { unlessAborted } from './waiting.js';

type DialRequest = Pick<ConnectAttempt, 'route' | 'check' | 'signal'> & { transport: Transport };

/**
 * Failures are ProvisioningErrors: `ssh_unreachable` (transient), `ssh_login_refused`, `ssh_key_unusable`,
 * `ssh_config_invalid`, `host_key_changed`, `host_key_unknown` and `host_key_revoked`. A server that allows no
 * session or no forwarding gives `ssh_channel_refused`. An aborted call rejects with its signal's reason.
 */
export class Dialer {
  private readonly config = new SshConfig();
  private readonly pacer = new Pacer();
  private readonly bastions = new Bastions((route, signal, needsOpenssh) => this.dial(route, signal, needsOpenssh));
  private readonly keyring: Keyring;
  private readonly hostKeys: HostKeys;

  constructor(operator: Operator) {
    this.keyring = new Keyring(operator);
    this.hostKeys = new HostKeys(operator);
  }

  /** Proves, with no network, that there is a usable key, and returns the public half of the first one. */
  publicKey(target: SshTarget): Promise<string> {
    return this.withRoute(target, async (route) => (await this.keyring.prove(route)).text);
  }

  /** One attempt, with a time limit of its own. The connection is logged in and its host key is checked. */
  connect(target: SshTarget, signal: AbortSignal): Promise<Connection> {
    const dialling = this.withRoute(target, (route) => this.dial(route, signal, false));
    return unlessAborted(dialling, signal, (link) => link.close());
  }

  /** Fetches the server's key, checks that it has this fingerprint, and saves it in place of any other. No login. */
  trust(target: SshTarget, fingerprint: string, signal: AbortSignal): Promise<void> {
    const trusting = this.withRoute(target, async (route) => {
      const check = this.hostKeys.checkFor(route, fingerprint);
      const transport = chooseTransport(route, false);
      const key = await this.handshake({ route, check, signal, transport }, transport.fetchHostKey);
      await this.hostKeys.replace(route, key);
    });
    return unlessAborted(trusting, signal);
  }

  close(): void {
    this.bastions.close();
    this.keyring.close();
  }

  private async withRoute<Result>(target: SshTarget, work: (route: Route) => Promise<Result>): Promise<Result> {
    try {
      return await work(await findRoute(this.config, target));
    } catch (error) {
      if (isOutOfFiles(error)) throw outOfFiles(target.name);
      if (!hasCode(error, 'EACCES', 'EISDIR', 'EROFS', 'ELOOP')) throw error;
      const message = `Cannot use an SSH file for ${target.name}: ${messageOf(error)}`;
      const hint = 'Check that it is a file, and its permissions.';
      throw new ProvisioningError('ssh_config_invalid', message, { hint, cause: error });
    }
  }

  /** `needsOpenssh` is true for a bastion whose server uses the system's ssh, which can only tunnel through another ssh. */
  private async dial(route: Route, signal: AbortSignal, needsOpenssh: boolean): Promise<Link> {
    signal.throwIfAborted();
    const offer = await this.keyring.offer(route);
    const check = this.hostKeys.check(route);
    // Use ssh2 where it can, since it needs no processes, and otherwise the system's ssh.
    const isCertificateOrFido = offer.identities.map(({ publicKey }) => publicKey?.isPlain === false);
    const prefersOpenssh =
      offer.certificateFiles.length > 0 || isCertificateOrFido[0] === true || check.known.authorities.length > 0;
    const transport = needsOpenssh ? opensshTransport : chooseTransport(route, prefersOpenssh);
    const link = await this.logIn({ route, check, signal, transport }, offer).catch((error: unknown) => {
      const opensshMayWork =
        error instanceof NoCommonAlgorithm ||
        (hasCode(error, 'ssh_login_refused') && isCertificateOrFido.includes(true));
      if (!opensshMayWork || transport !== ssh2Transport || route.target.transport === 'ssh2') throw error;
      return this.logIn({ route, check, signal, transport: opensshTransport }, offer);
    });
    try {
      this.hostKeys.carryOver(route, check);
      if (link.hostKey) await this.hostKeys.remember(route, check, link.hostKey);
      return link;
    } catch (error) {
      link.close();
      throw error;
    }
  }

  /** Asks for an encrypted key's passphrase only once a server accepts that key, and then logs in again. */
  private async logIn(request: DialRequest, offer: Offer, unlockFailure?: unknown): Promise<Link> {
    try {
      return await this.handshake(request, (attempt) => request.transport.logIn(attempt, offer));
    } catch (error) {
      if (!(error instanceof KeyIsLocked)) {
        throw unlockFailure && hasCode(error, 'ssh_login_refused', 'ssh_key_unusable') ? unlockFailure : error;
      }
      try {
        await error.identity.unlock?.();
      } catch (failure) {
        const identities = offer.identities.filter((identity) => identity !== error.identity);
        return this.logIn(request, { ...offer, identities }, unlockFailure ?? failure);
      }
      return this.logIn(request, offer, unlockFailure);
    }
  }

  private async handshake<Result>(
    request: DialRequest,
    work: (attempt: ConnectAttempt) => Promise<Result>,
  ): Promise<Result> {
    const { route, check, signal, transport } = request;
    for (;;) {
      try {
        return await this.bastions.through(route, transport === opensshTransport, (bastion) =>
          this.pacer.run(route, signal, (onConnected) => work({ ...request, bastion, onConnected })),
        );
      } catch (error) {
        if (!check.shouldTryOtherKeyType(error)) throw error;
      }
    }
  }
}

function chooseTransport({ target, proxyCommand, hasOpensshOptions }: Route, prefersOpenssh: boolean): Transport {
  if (target.transport !== 'ssh2') {
    const needsOpenssh = target.transport === 'openssh' || proxyCommand !== undefined || hasOpensshOptions;
    return needsOpenssh || prefersOpenssh ? opensshTransport : ssh2Transport;
  }
  if (proxyCommand === undefined) return ssh2Transport;
  throw new ProvisioningError('ssh_config_invalid', `${target.name} has a ProxyCommand, which ssh2 cannot use`, {
    hint: 'Set `ssh.transport` to `auto` or `openssh`.',
  });
}
