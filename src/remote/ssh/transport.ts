import type { HostKeyCheck } from './host-keys/check.js';
import type { Offer } from './keys/keyring.js';
import type { PublicKey } from './keys/public-key.js';
import type { Route } from './route.js';
import type { Connection } from './types.js';

/** A connection as the dialer sees it. */
export interface Link extends Connection {
  readonly isOpen: boolean;
  /** The key that the server proved to hold. Undefined if it showed a certificate, or ssh checked the key itself. */
  readonly hostKey: PublicKey | undefined;
  /** For a connection of the system's ssh: the ProxyCommand that goes through it. */
  readonly proxyCommand?: string;
  /** For a connection of the system's ssh: why the server last refused to forward. */
  lastForwardFailure?(): string;
}

/** One handshake. */
export interface ConnectAttempt {
  route: Route;
  bastion: Link | undefined;
  check: HostKeyCheck;
  signal: AbortSignal;
  /** Called once the TCP connection is made. */
  onConnected(): void;
}

export interface Transport {
  logIn(attempt: ConnectAttempt, offer: Offer): Promise<Link>;
  /** The server's key, if it passes the check. No login is tried. */
  fetchHostKey: (attempt: ConnectAttempt) => Promise<PublicKey>;
}
