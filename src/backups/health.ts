// What `status` says of the backups. It asks the servers, which ask the repository only before their first backup.
import { ProvisioningError } from '../base/errors/error.js';
import { formatAge } from '../base/text/duration.js';
import { seriesOf, type Series } from '../config/settings/backups.js';
import type { Install, Server } from '../config/settings/infra.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import { isInstalled } from '../remote/runner/record.js';
import { askAgent } from './agent.js';

/** What one server has noted of one job. Times are in seconds since 1970, and 0 for never. */
export interface JobState {
  now: number;
  /** 0 for no limit. */
  maxAge: number;
  good: number;
  failedAt: number;
  failure: string;
  /** Set while the first backup is awaited: since when, and what is wrong with the repository, if anything. */
  first?: { since: number; problem: string };
}

export interface BackupHealth {
  id: string;
  /** When the newest regular snapshot was begun. */
  newest: Date | undefined;
  error: ProvisioningError | undefined;
}

/** Leaves out a series that is installed on no server which answers. `status` reports that otherwise. */
export async function backupHealth(workspace: Workspace, servers: Server[]): Promise<BackupHealth[]> {
  const isInstalledHere = (install: Install): boolean =>
    isInService(workspace, install.server) &&
    isInstalled(workspace.hosts.of(install.server).record(installPlace(install)));
  const all = seriesOf(workspace.infra).filter(({ holders }) =>
    holders.some((each) => servers.includes(each.server) && isInstalledHere(each)),
  );
  const asked = [...new Set(all.flatMap(({ holders }) => holders.map(({ server }) => server)))];
  const printed = new Map<Server, string>();
  const ask = async (server: Server): Promise<unknown> =>
    printed.set(server, await askAgent(workspace, server, 'status'));
  await Promise.allSettled(asked.filter((server) => isInService(workspace, server)).map(ask));
  return all.map((series) =>
    healthOf(
      series,
      series.holders.flatMap((each) => stateIn(printed.get(each.server) ?? '', installPlace(each)) ?? []),
    ),
  );
}

function stateIn(printed: string, place: string): JobState | undefined {
  const [, now, maxAge] = /^limit (\d+) (\d+)$/m.exec(printed) ?? [];
  const line = printed.split('\n').find((each) => each.startsWith(`job ${place} `));
  if (line === undefined) return undefined;
  const [, good = 0, failedAt = 0, failure = ''] = /^job \S+ +(\d+) +(\d+)(.*)$/.exec(line) ?? [];
  const first = printed.split('\n').find((each) => each.startsWith(`first ${place} `));
  const [, since, problem = ''] = /^first \S+ (\d+)(.*)/.exec(first ?? '') ?? [];
  return {
    now: Number(now),
    maxAge: Number(maxAge),
    good: Number(good),
    failedAt: Number(failedAt),
    failure: failure.trim(),
    first: since === undefined ? undefined : { since: Number(since), problem: problem.trim() },
  };
}

function healthOf({ holders: [{ name }], hostname }: Series, states: JobState[]): BackupHealth {
  const good = Math.max(0, ...states.map((each) => each.good));
  const reason = whyUnhealthy(states);
  return {
    id: ['backup', name, hostname].filter(Boolean).join('/'),
    newest: good === 0 ? undefined : new Date(good * 1000),
    error: reason === undefined ? undefined : new ProvisioningError('backup_failed', reason),
  };
}

/** A member's failure does not count if another member has saved since. */
export function whyUnhealthy(states: JobState[]): string | undefined {
  if (states.length === 0) return 'its server has no working timer for it. "provisioning apply" sets that up';
  const newest = states.reduce((a, b) => (b.good > a.good ? b : a));
  const { now, maxAge, good } = newest;
  const failed = states.find((each) => each.failedAt >= good && each.failedAt > 0);
  if (failed) return `failed ${formatAge((failed.now - failed.failedAt) * 1000)} ago: ${failed.failure}`;
  if (good === 0) return states.map(whyFirstIsAmiss).find(Boolean);
  if (maxAge === 0 || now - good <= maxAge) return undefined;
  return `the newest is ${formatAge((now - good) * 1000)} old, which is over its max_age of ${formatAge(maxAge * 1000)}`;
}

/** The first backup has until `max_age` is up, since the timer may not have been due yet. */
function whyFirstIsAmiss({ now, maxAge, first }: JobState): string | undefined {
  if (first?.problem) return first.problem;
  if (first && (maxAge === 0 || now - first.since <= maxAge)) return undefined;
  return 'it has never run. "provisioning backup run" makes the first one now';
}
