// The files that provisioning keeps on a server. They are checked when read, since anyone with access may edit them.
// Unknown keys are allowed, so that a later version can add some.
import Type, { type Static, type TSchema } from 'typebox';
import { installMode } from './definitions.js';

const text = Type.String();
const texts = Type.Array(text);

function mapOf<Value extends TSchema>(value: Value): Type.TUnsafe<Record<string, Static<Value>>> {
  return Type.Unsafe({ type: 'object', additionalProperties: value });
}

/** A key that may be missing or null. A patch to a record clears a key by setting it to null. */
function nullable<Value extends TSchema>(value: Value): Type.TOptional<Type.TUnsafe<Static<Value> | null>> {
  return Type.Optional(Type.Unsafe<Static<Value> | null>({ ...value, nullable: true }));
}

/** A key that may be missing. provisioning never writes null for it, and reads null as missing. */
function optional<Value extends TSchema>(value: Value): Type.TOptional<Type.TUnsafe<Static<Value>>> {
  return Type.Optional(Type.Unsafe<Static<Value>>({ ...value, nullable: true }));
}

/** Which of a package's two folders a file is from: the library's, or the server's own. */
const half = Type.Unsafe<'library' | 'server'>({ enum: ['library', 'server'] });

const script = Type.Object({ source: half, name: text, interpreter: texts });

const check = Type.Object({ label: text, command: text, timeoutMs: Type.Number(), intervalMs: Type.Number() });

/** How far a job has come. runner.sh appends to it. */
export const jobRecord = Type.Object({
  format: Type.Number(),
  /** A random id, which is new each time that the job is begun. */
  attempt: text,
  state: Type.Unsafe<'started' | 'done'>({ enum: ['started', 'done'] }),
  running: nullable(text),
  /** `status` is an exit status, `timeout`, `cancelled`, `shutdown` or `overflow`. */
  failed: nullable(Type.Object({ script: text, status: text })),
  /** The boot during which a script asked for a reboot. */
  reboot: nullable(text),
});

/** Salted hashes of what went into the digest, to tell which part changed. */
const parts = Type.Object({
  files: mapOf(text),
  vars: mapOf(text),
  addresses: text,
  /** The hash of the package's files before rendering. */
  source: text,
  /** `source` also covers the server's labels. Where it has some, this is what that would be with none. */
  unlabelledSource: optional(text),
  /** Missing where its files are as the first release rendered them, with sorted maps. */
  keepsOrder: optional(Type.Boolean()),
});

/** The length and hash of an install's outputs when its scripts had ended, and the keys whose values held a secret. */
const outputSeal = Type.Object({ length: Type.Number(), hash: text, withSecrets: texts });

const release = Type.Object({
  /** When the run that brought it began, and the same of the release that it replaced, or 0. */
  at: Type.Number(),
  after: Type.Number(),
  /** A hash of each variable that it changed, and of the files if it changed those. */
  changes: texts,
});

/** One install, as it was put on the server. */
const install = Type.Object({
  ...jobRecord.properties,
  digest: text,
  salt: text,
  parts,
  package: text,
  version: Type.Unsafe<string | null>({ ...text, nullable: true }),
  /** The version of the last attempt that was done before this one. */
  previousVersion: nullable(text),
  mode: installMode,
  profile: text,
  role: text,
  /** The subfolder that holds its files and environment. */
  folder: text,
  halves: Type.Array(half),
  checks: Type.Array(check),
  services: mapOf(Type.Object({ unit: text, port: optional(Type.Number()) })),
  uninstall: Type.Array(script),
  secretOutputs: texts,
  /** Missing where there are no outputs, and in records from before outputs were sealed. */
  seal: optional(outputSeal),
  /** Names of the taskservs that it requires. */
  requires: texts,
  /** When it was first installed, in milliseconds since 1970. Removal goes in the reverse order. */
  since: Type.Number(),
  /** True once an earlier attempt was done. */
  installed: Type.Boolean(),
  /** Ties it to its entry in the roster. A member that was evicted and admitted again has a new one. */
  admission: optional(text),
  /** The identity of the cluster that it started or joined, as in the roster. */
  cluster: optional(text),
  bootstrap: optional(Type.Boolean()),
  /** Set once its removal has begun. */
  removing: optional(Type.Boolean()),
  hooks: optional(Type.Object({ drain: optional(script), undrain: optional(script) })),
  disruptive: optional(Type.Boolean()),
  /** Missing until its files or variables have changed for the first time. */
  release: optional(release),
  /** The outputs of that release's before_rollout. */
  rollout: optional(mapOf(text)),
  /** True where that release was undone, and this is the install before it. */
  rolledBack: optional(Type.Boolean()),
  /** True where large files were removed from its folder, so that it cannot be put back. */
  lacksFiles: optional(Type.Boolean()),
});

export const installRecord = Type.Object({
  ...install.properties,
  /** The last good install, and that of the release before, if that is another. Their folders are kept. */
  earlier: optional(Type.Array(install)),
  /** Set from before it drains until it has undrained. */
  drained: nullable(
    Type.Object({
      /** The places that must be healthy first. */
      awaits: texts,
      /** The folder that it drained from, and that one's hook. They serve if the next install has none. */
      folder: text,
      undrain: optional(script),
    }),
  ),
  /** The services that `service stop` has stopped during this boot. */
  stopped: nullable(Type.Object({ boot: text, services: texts })),
  /** The name that it was first installed under, if it has been renamed. */
  installedAs: optional(text),
});

const rosterEntry = Type.Object({
  hostname: text,
  serverId: text,
  role: text,
  privateIp: text,
  admission: text,
  /** False from just before its admission until its install is done. */
  joined: Type.Boolean(),
});

/** The list of a cluster's members. Each member has a copy. */
export const roster = Type.Object({
  format: Type.Number(),
  /** A random id from the cluster's start. Missing for one that was started before clusters had an identity. */
  cluster: optional(text),
  /** The copy with the highest serial counts, since a member that was down has missed changes. */
  serial: Type.Number(),
  members: Type.Array(rosterEntry),
});

/** kept.json: the masked copy of an install's files, and the secrets to mask its log with. */
export const kept = Type.Object({ format: Type.Number(), secrets: texts, former: optional(texts), shown: mapOf(text) });

/** A record also has a key `ran:SOURCE/NAME` for each script that has succeeded. */
type RanScripts = { [key: `ran:${string}`]: boolean | undefined };

export type FolderSource = Static<typeof half>;
export type Script = Static<typeof script>;
export type Check = Static<typeof check>;
export type JobRecord = Static<typeof jobRecord> & RanScripts;
export type Parts = Static<typeof parts>;
export type OutputSeal = Static<typeof outputSeal>;
export type InstallRecord = Static<typeof installRecord> & RanScripts;
export type EarlierInstall = Static<typeof install>;
export type Release = Static<typeof release>;
export type RosterEntry = Static<typeof rosterEntry>;
export type Roster = Static<typeof roster>;
