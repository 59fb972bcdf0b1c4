// A release is a change of a package's files or variables. This says which release an install belongs to, and which
// earlier installs its server keeps for a rollback.
import { Memo } from '../base/memo.js';
import { isResolved } from '../config/references/deferred.js';
import type { Install } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import type { EarlierInstall, InstallRecord } from '../remote/runner/record.js';
import { changedKeys, identify } from '../render/digest.js';
import type { RenderedInstall } from '../render/renderer.js';

/** Stands for the package's files among the names of variables, none of which can be empty. */
const FILES = '';

/** The variables in which a rendering differs from a record, and FILES if those do. An unknown value does not count. */
export function changedParts(record: EarlierInstall, rendering: RenderedInstall): string[] {
  const { parts, version } = identify(rendering, record.salt);
  const variables = changedKeys(record.parts.vars, parts.vars).filter((name) => isResolved(rendering.vars[name]));
  return parts.source === record.parts.source && version === record.version ? variables : [FILES, ...variables];
}

/** The install of the release before this one. */
export const previousOf = ({ earlier = [], release }: InstallRecord): EarlierInstall | undefined =>
  earlier.find((each) => each.release !== release);

/** What stays on the server once this record is replaced by one of `release`: the last good install, and the previous. */
export function earlierThan(record: InstallRecord, release: number | undefined): EarlierInstall[] {
  const { earlier = [], drained, stopped, installedAs, ...own } = record;
  if (record.removing || record.lacksFiles) return [];
  // One that was put back belongs to the release that it first came with.
  const done = record.rolledBack ? { ...own, rolledBack: undefined, release: earlier[0]?.release } : own;
  const good = record.state === 'done' ? [done, ...earlier] : earlier;
  const kept = [good[0], good.find((each) => each.release !== release)];
  return [...new Set(kept)].filter((each) => each !== undefined);
}

/** Numbers the releases that one run rolls out. */
export class Releases {
  /** The installs whose update has failed and was taken back, with its release if it was a new one. */
  readonly failed = new Map<Install, number | undefined>();
  private readonly startedAt = Date.now();
  private readonly newest = new Memo<{ peer: Install; record: InstallRecord } | undefined>();

  constructor(private readonly workspace: Workspace) {}

  /** For the record that replaces this one. A run that was cut short, or limited to some servers, is continued. */
  next(rendering: RenderedInstall, record: InstallRecord): Pick<InstallRecord, 'release' | 'rolledBack'> {
    const changed = changedParts(record, rendering);
    if (changed.length === 0) return { release: record.release, rolledBack: record.rolledBack };
    const { peer, record: held } = this.newestOf(rendering.install) ?? {};
    const before = held && previousOf(held);
    if (peer && held && before && !held.rolledBack && peer !== rendering.install) {
      // The peer's labels are part of its hashes.
      const asPeer = { ...rendering, install: peer };
      const [differing, brought] = [changedParts(held, asPeer), changedParts(before, asPeer)];
      const isSame = changed.every((part) => brought.includes(part) && !differing.includes(part));
      if (isSame && (record.release !== held.release || record.rolledBack)) return { release: held.release };
    }
    return { release: Math.max(this.startedAt, (held?.release ?? 0) + 1) };
  }

  /** Among the servers whose records had been read when this run first changed the package. */
  private newestOf(install: Install): { peer: Install; record: InstallRecord } | undefined {
    const { infra, hosts } = this.workspace;
    const place = installPlace(install);
    return this.newest.get(place, () => {
      const peers = [...infra.installs.values()].filter((each) => installPlace(each) === place);
      const held = peers.flatMap((peer) => {
        const record = hosts.of(peer.server).record(place);
        return record ? [{ peer, record }] : [];
      });
      const rank = ({ release = 0, rolledBack, state }: InstallRecord): number =>
        release + (!rolledBack && state === 'done' ? 0.5 : 0);
      return held.sort((a, b) => rank(b.record) - rank(a.record))[0];
    });
  }
}
