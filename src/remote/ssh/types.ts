import type { Duplex, Readable, Writable } from 'node:stream';

/** A server to log in to. What is set here wins over the SSH configuration. */
export interface SshTarget {
  /** What the user calls it, for messages. A `Host` block of the SSH configuration may match this or `host`. */
  name: string;
  host: string;
  port?: number;
  user?: string;
  /** The provider's usual login, for when neither the settings nor the SSH configuration name one. */
  defaultUser?: string;
  keyFile?: string;
  keyText?: string;
  passphrase?: string;
  transport?: 'auto' | 'ssh2' | 'openssh';
  /** For an endpoint that the tool made itself: the SSH configuration, the agent and default keys are not used. */
  selfContained?: boolean;
  bastion?: SshTarget;
  /** With no bastion, ProxyJump and ProxyCommand are not used either. */
  direct?: boolean;
  hostKeys: HostKeyPolicy;
}

/** The first source that knows the server decides: `expected`, then `store`. `@revoked` always refuses. */
export interface HostKeyPolicy {
  /** Public keys or SHA256 fingerprints, from the settings or the provider. */
  expected: string[];
  /**
   * A file: it is read first, then the user's own known_hosts, and a first-seen key is added to it.
   * A function: it saves a first-seen fingerprint with the server, and known_hosts files say nothing about it,
   * since its address may have been another server's before.
   */
  store: string | ((fingerprint: string) => Promise<void>);
  strict: boolean;
  /** What to do about a changed or unknown key, given the fingerprint that the server showed. */
  acceptHint(fingerprint: string): string;
}

export interface TerminalOptions {
  term: string;
  columns: number;
  rows: number;
}

export interface Channel {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Settles once both outputs have ended. Undefined if the connection was lost first. Never rejects. */
  exitStatus: Promise<number | undefined>;
  resize(columns: number, rows: number): void;
}

export interface Connection {
  /** Who is logged in. */
  readonly user: string;
  /** Without a command, the login shell. */
  exec(command: string | undefined, terminal?: TerminalOptions): Promise<Channel>;
  /** A TCP connection made from the server. */
  forward(host: string, port: number): Promise<Duplex>;
  /** Ends at once, without waiting for the server. */
  close(): void;
}

/**
 * Failures are ProvisioningErrors: `ssh_unreachable` (transient), `ssh_login_refused`, `ssh_key_unusable`,
 * `ssh_config_invalid`, `host_key_changed`, `host_key_unknown` and `host_key_revoked`. A server that allows no
 * session or no forwarding gives `ssh_channel_refused`. An aborted call rejects with its signal's reason.
 */
export interface Dialer {
  /** Proves, with no network, that there is a usable key, and returns the public half of the first one. */
  publicKey(target: SshTarget): Promise<string>;
  /** One attempt, with a time limit of its own. The connection is logged in and its host key is checked. */
  connect(target: SshTarget, signal: AbortSignal): Promise<Connection>;
  /** Fetches the server's key, checks that it has this fingerprint, and saves it in place of any other. No login. */
  trust(target: SshTarget, fingerprint: string, signal: AbortSignal): Promise<void>;
  /** Closes the shared connections to bastions. */
  close(): void;
}
