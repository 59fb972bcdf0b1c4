// A release is a change of a package's files or variables. What a server's record says of them:
//
//   After                        its files   `release`   `earlier`
//   the first install of v1      v1          none        none
//   updates to v2, and to v3     v3          of v3       v2
//   a repair, or a new member    v3          of v3       the v3 before that, and v2
//   a rollback                   v2          of v3       v2          and `rolledBack` is set
import { isResolved, referencesIn } from '../config/references/deferred.js';
import type { Install } from '../config/settings/infra.js';
import { variablesOf } from '../config/settings/variables.js';
import { childOf } from '../config/yaml/tree.js';
import type { EarlierInstall, InstallRecord, Parts, Release } from '../remote/runner/record.js';
import { changedKeys, identify, libraryHash, saltedHash, withUploadHashes } from '../render/digest.js';
import type { RenderedInstall } from '../render/renderer.js';
import type { Values } from '../render/values.js';

/** Stands for the package's files among the names of variables, none of which can be empty. */
const FILES = '';

/** The variables in which a rendering differs from a record, and FILES if those do. An unknown value does not count. */
export function changedParts(record: EarlierInstall, rendering: RenderedInstall): string[] {
  const { parts, version, digest } = identify(rendering, record.salt);
  if (digest === record.digest) return [];
  const variables = changedKeys(record.parts.vars, parts.vars).filter((name) => isResolved(rendering.vars[name]));
  const hasSameFiles = filesHashOf(parts) === filesHashOf(record.parts) || parts.source === record.parts.source;
  return hasSameFiles && version === record.version ? variables : [FILES, ...variables];
}

const filesHashOf = ({ source, unlabelledSource }: Parts): string => unlabelledSource ?? source;

/** Two servers have the same release if one run brought it, or if two runs made the same change with no other in between. */
export function isSameRelease(a: Release | undefined, b: Release | undefined): boolean {
  if (!a || !b) return false;
  if (a.at === b.at) return true;
  return a.at > b.after && b.at > a.after && a.changes.some((change) => b.changes.includes(change));
}

/** The install of the release before this one. */
export const previousOf = ({ earlier = [], release }: InstallRecord): EarlierInstall | undefined =>
  earlier.find((each) => each.release?.at !== release?.at);

/** What stays on the server once this record is replaced by one of `release`: the last good install, and the previous. */
export function earlierThan(record: InstallRecord, release: Release | undefined): EarlierInstall[] {
  const { earlier = [], drained, stopped, installedAs, ...own } = record;
  if (record.removing || record.lacksFiles) return [];
  // One that was put back belongs to the release that it first came with.
  const done = record.rolledBack ? { ...own, rolledBack: undefined, release: earlier[0]?.release } : own;
  const good = record.state === 'done' ? [done, ...earlier] : earlier;
  const [lastGood] = good;
  const previous = good.find((each) => each.release?.at !== release?.at);
  return [...new Set([lastGood, previous])].filter((each) => each !== undefined);
}

/** The releases that one run rolls out. */
export class Releases {
  /** The installs whose update has failed and was taken back, with its release if it was a new one. */
  readonly failed = new Map<Install, Release | undefined>();
  private readonly startedAt = Date.now();

  constructor(private readonly values: Values) {}

  /** For the record that replaces this one. */
  next(rendering: RenderedInstall, record: InstallRecord): Pick<InstallRecord, 'release' | 'rolledBack'> {
    const changed = changedParts(record, rendering);
    if (changed.length === 0) return { release: record.release, rolledBack: record.rolledBack };
    const { at = 0, after = 0 } = record.release ?? {};
    const isInForce = record.state === 'done' && !record.rolledBack;
    const changes = changed.flatMap((part) => this.hashOf(rendering, part) ?? []);
    return { release: { at: Math.max(this.startedAt, at + 1), after: isInForce ? at : after, changes } };
  }

  /** It has no salt, so that servers can be compared. So a secret counts only by its encrypted file, if it has one. */
  private hashOf(rendering: RenderedInstall, part: string): string | undefined {
    if (part === FILES) return libraryHash(rendering);
    const value = withUploadHashes(rendering)[part] ?? null;
    if (this.values.secretsIn(value).length === 0) return saltedHash('', [part, value]);
    const references = referencesIn(childOf(variablesOf(rendering.install), part));
    const isFromFile = references.length > 0 && references.every(({ path }) => path[0] === 'secrets');
    return isFromFile ? saltedHash('', [part, this.values.secretsFingerprint()]) : undefined;
  }
}
