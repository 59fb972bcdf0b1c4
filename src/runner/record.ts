import type { InstallMode } from '../../schemas/source/definitions.js';

export const RECORD_FORMAT = 1;

export type Half = 'library' | 'server';

/** A script as the runner starts it. */
export interface Script {
  source: Half;
  /** Its file name. */
  name: string;
  interpreter: string[];
}

export interface Check {
  /** For messages. */
  label: string;
  command: string;
  timeoutMs: number;
  intervalMs: number;
}

/** How far a piece of work has come. The runner appends to it, as docs/architecture.md describes. */
export interface Journal {
  format: number;
  /** Differs for each time that the work was begun. */
  attempt: string;
  state: 'started' | 'done';
  running?: string | null;
  /** `status` is an exit status, `timeout`, `cancelled`, `shutdown` or `overflow`. */
  failed?: { script: string; status: string } | null;
  /** The boot during which a script asked for a reboot. */
  reboot?: string | null;
  [ran: `ran:${string}`]: boolean | undefined;
}

export interface RosterEntry {
  hostname: string;
  serverId: string;
  role: string;
  privateIp: string;
  admission: string;
  /** False from just before its admission until its install is done. */
  joined: boolean;
}

export interface Roster {
  format: number;
  /** Made up when the cluster is started. Missing for one that was started before clusters had an identity. */
  cluster?: string;
  /** The highest is the newest: a member that was down has missed changes. */
  serial: number;
  members: RosterEntry[];
}

/** Salted hashes of what went into the digest, to tell which part changed. */
export interface Parts {
  files: Record<string, string>;
  vars: Record<string, string>;
  addresses: string;
  /** Of the package's files before rendering. */
  source: string;
}

/** What an install's outputs were when its scripts had ended. */
export interface OutputSeal {
  length: number;
  hash: string;
  /** The keys whose values contained a secret. */
  withSecrets: string[];
}

export interface InstallRecord extends Journal {
  digest: string;
  salt: string;
  parts: Parts;
  package: string;
  version: string | null;
  /** The version of the last attempt that was done before this one. */
  previousVersion?: string | null;
  mode: InstallMode;
  profile: string;
  role: string;
  /** The subfolder that holds its files and environment. */
  folder: string;
  halves: Half[];
  checks: Check[];
  services: Record<string, { unit: string; port?: number }>;
  uninstall: Script[];
  secretOutputs: string[];
  /** Missing where there are no outputs, and in records from before outputs were sealed. */
  seal?: OutputSeal;
  /** Names of the taskservs that it requires. */
  requires: string[];
  /** When it was first installed, in milliseconds since 1970. Removal goes in the reverse order. */
  since: number;
  /** True once an earlier attempt was done. */
  installed: boolean;
  /** Ties it to its entry in the roster. A member that was evicted and admitted again has a new one. */
  admission?: string;
  /** The identity of the cluster that it started or joined, as in the roster. */
  cluster?: string;
  bootstrap?: boolean;
  /** Set once its removal has begun. */
  removing?: boolean;
}

/** What a server holds in one folder. */
export interface Stored<Kind extends Journal = InstallRecord> {
  record: Kind;
  /** The text of its $PROVISIONING_OUTPUT. */
  outputs: string;
  roster?: Roster;
}

export const isInstalled = (record: InstallRecord | undefined): boolean =>
  record !== undefined && (record.installed || record.state === 'done');

/** The version that last finished installing. An upgrade that failed does not count. */
export const finishedVersionOf = (record: InstallRecord): string | null =>
  record.state === 'done' ? record.version : (record.previousVersion ?? null);
