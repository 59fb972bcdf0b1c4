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
  /** The hostname that the server had before. Where a file knows only that one, its keys count. */
  formerName?: string;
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
