// What the repository holds, and which snapshot a command means. All of this is pure.
import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { parseJson } from '../base/text/json.js';
import { list } from '../base/text/words.js';
import { childOf, entriesOf } from '../config/yaml/tree.js';

export interface Snapshot {
  id: string;
  /** When it was begun, in milliseconds since 1970. */
  at: number;
  infra: string;
  kind: 'taskserv' | 'cluster';
  name: string;
  server: string;
  /** True where the members of a cluster share the data. */
  isShared: boolean;
  version: string | null;
  /** `regular`, `unconfirmed` or `before-restore`. */
  type: string;
  /** The snapshot with the files that go with a stream. */
  with?: string;
}

/** Reads what `restic snapshots --json` printed. The oldest comes first. Those of other programs are left out. */
export function parseSnapshots(printed: string): Snapshot[] {
  const listed = parseJson(printed.split('\n').findLast((line) => /^(\[|null)/.test(line)) ?? '');
  if (listed === undefined) throw new ProvisioningError('backup_failed', 'restic did not list the snapshots');
  const snapshots: Snapshot[] = [];
  for (const [, each] of entriesOf(listed)) {
    const pairs = entriesOf(childOf(each, 'tags')).map(([, tag]) => String(tag).split('=', 2) as [string, string]);
    const tags = new Map(pairs);
    const kind = tags.has('cluster') ? 'cluster' : 'taskserv';
    const [infra, name, server, type] = ['infra', kind, 'server', 'type'].map((key) => tags.get(key));
    const at = Date.parse(String(childOf(each, 'time')));
    if (tags.get('format') !== '1' || !infra || !name || !server || !type || type === 'paths') continue;
    const id = String(childOf(each, 'id')).slice(0, 8);
    snapshots.push({
      id,
      at,
      infra,
      kind,
      name,
      server,
      isShared: tags.get('scope') === 'shared',
      version: tags.get('version') ?? null,
      type,
      with: tags.get('with'),
    });
  }
  return snapshots.sort((a, b) => a.at - b.at);
}

export interface Wanted {
  infra: string;
  kind: Snapshot['kind'];
  name: string;
  formerName?: string;
  /** Where the data goes. Undefined for a cluster whose members share it. */
  hostname: string | undefined;
  /** The hostnames whose snapshots belong to other servers of the settings. */
  taken: string[];
  /** The values of the flags. */
  fromHost?: string;
  id?: string;
  before?: number;
}

/** The newest regular snapshot that fits, or the one that is named. Undefined if the repository has none of this data. */
export function chooseSnapshot(all: Snapshot[], wanted: Wanted): Snapshot | undefined {
  const { infra, kind, name, id, before = Infinity } = wanted;
  const own = all
    .filter((each) => each.infra === infra && each.kind === kind && [name, wanted.formerName].includes(each.name))
    .filter(({ isShared }) => isShared === (wanted.hostname === undefined));
  if (id !== undefined) {
    const named = own.find((each) => each.id === id.slice(0, 8));
    if (named) return named;
    throw new ProvisioningError('no_snapshot', `${name} of ${infra} has no snapshot ${id}`, {
      hint: '"provisioning backup list" shows them. One of another infra needs --from.',
    });
  }
  const regular = own.filter(({ type }) => type === 'regular');
  const host = sourceHost([...new Set(regular.map(({ server }) => server))], wanted);
  const fitting = regular.filter(({ server }) => host === undefined || server === host);
  const chosen = fitting.findLast(({ at }) => at < before);
  const [oldest] = fitting;
  if (chosen || !oldest) return chosen;
  throw new ProvisioningError(
    'no_snapshot',
    `the oldest snapshot of ${name} is from ${new Date(oldest.at).toISOString()}`,
  );
}

/** The server whose snapshots count. Undefined where any does. */
function sourceHost(hosts: string[], { infra, name, hostname, taken, fromHost }: Wanted): string | undefined {
  if (fromHost !== undefined && !hosts.includes(fromHost)) {
    const hint = suggest(fromHost, hosts);
    throw new ProvisioningError('no_snapshot', `${infra}/${fromHost} has saved no ${name}`, { hint });
  }
  if (fromHost !== undefined || hostname === undefined || hosts.includes(hostname)) return fromHost ?? hostname;
  // A server under a new name takes over from one that is gone, if there is no doubt which.
  const gone = hosts.filter((host) => !taken.includes(host));
  if (gone.length < 2) return gone[0] ?? hostname;
  throw new ProvisioningError('no_snapshot', `${hostname} has saved no ${name}, and ${list(gone)} have`, {
    hint: `Choose one: --server ${hostname} --from ${infra}/${gone[0]}.`,
  });
}
