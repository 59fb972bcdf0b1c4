// Tells clusters of one name apart. `--bootstrap` can start a second one while members of the first are out of reach.
import {
  isInstalled,
  isRanKey,
  RECORD_FORMAT,
  type Roster,
  type RosterEntry,
  type Stored,
} from '../remote/runner/record.js';

/** What one server holds of a cluster. */
export interface Holder extends Stored {
  /** How a roster would list it. */
  entry: RosterEntry;
}

/** The servers that belong to one and the same cluster. */
export interface Instance {
  holders: Holder[];
  /** The newest that any of them has. */
  roster: Roster;
}

/** A server may hold a cluster's data once a script has succeeded on it, even if its health check then failed. */
export function mayHoldData({ record }: Stored): boolean {
  return isInstalled(record) || Object.keys(record).some(isRanKey);
}

/** The clusters that these servers belong to. The one with the most members comes first, then the newest. */
export function instancesAmong(holders: Holder[]): Instance[] {
  const groups: Holder[][] = [];
  for (const holder of holders.toSorted((a, b) => (b.roster?.serial ?? 0) - (a.roster?.serial ?? 0))) {
    const group = groups.find((others) => others.some((other) => isSameCluster(other, holder)));
    if (group) group.push(holder);
    else groups.push([holder]);
  }
  const instances = groups.map((group) => ({ holders: group, roster: rosterOf(group) }));
  const size = (instance: Instance): number => dataHolders(instance).length;
  return instances.sort((a, b) => size(b) - size(a));
}

const identityOf = ({ record, roster }: Holder): string | undefined => record.cluster ?? roster?.cluster;

/** A server that is being moved has the roster of its new cluster, and still the record of the old one. */
const ownRoster = (holder: Holder): Roster | undefined =>
  holder.roster?.cluster === identityOf(holder) ? holder.roster : undefined;

function isSameCluster(a: Holder, b: Holder): boolean {
  if (identityOf(a) !== undefined || identityOf(b) !== undefined) return identityOf(a) === identityOf(b);
  // Clusters with no identity are told apart by the admissions that they know.
  const known = new Set(admissionsOf(a));
  return admissionsOf(b).some((admission) => known.has(admission));
}

const admissionsOf = ({ entry, roster }: Holder): string[] =>
  [entry, ...(roster?.members ?? [])].map(({ admission }) => admission);

/** Before any of them has a roster, the finished installs are the members. */
function rosterOf(newestFirst: Holder[]): Roster {
  const held = newestFirst.map(ownRoster).find((roster) => roster !== undefined);
  if (held) return held;
  const members = newestFirst.filter(({ record }) => isInstalled(record)).map(({ entry }) => entry);
  return { format: RECORD_FORMAT, cluster: newestFirst.map(identityOf)[0], serial: 0, members };
}

/** The cluster that a command works on: that of --bootstrap's server, else one whose servers must stay, else the largest. */
export function chooseInstance(
  instances: Instance[],
  bootstrap: string | undefined,
  mayMove: (hostname: string) => boolean,
): Instance | undefined {
  if (instances.length < 2) return instances[0];
  const named = instances.find((instance) => dataHolders(instance).some((hostname) => hostname === bootstrap));
  return named ?? instances.find((instance) => !dataHolders(instance).every(mayMove)) ?? instances[0];
}

/** The hostnames of the servers that may hold its data. */
export function dataHolders({ holders }: Instance): string[] {
  return holders.filter(mayHoldData).map(({ entry }) => entry.hostname);
}
