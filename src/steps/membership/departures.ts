import type { RosterEntry } from '../../runner/record.js';
import { installId } from '../../settings/infra.js';
import type { ClusterView } from '../cluster-view.js';
import type { Run } from '../run.js';

/** A member in the roster that is to leave it. */
export interface Departure {
  view: ClusterView;
  entry: RosterEntry;
  reason: string;
  /** `dead` cannot serve any more. `left` still runs, but the settings no longer have it. `asked` was named for removal. */
  kind: 'dead' | 'left' | 'asked';
}

export const evictionId = ({ view, entry }: Departure): string => `evict/${view.cluster.name}/${entry.hostname}`;

/** Those that the settings and the providers call for. Being unreachable alone is never a reason. */
export function departuresOf(run: Run, view: ClusterView): Departure[] {
  return view.roster().members.flatMap((entry) => {
    const found = whyLeaving(run, view, entry);
    return found ? [{ view, entry, kind: found[0], reason: found[1] }] : [];
  });
}

function whyLeaving(run: Run, view: ClusterView, entry: RosterEntry): [Departure['kind'], string] | undefined {
  const { fleet, infra } = run;
  const server = view.serverOf(entry);
  if (!server) {
    const isUncertain =
      entry.serverId !== 'static' && [...infra.accounts.values()].some((account) => fleet.failureOf({ account }));
    return isUncertain ? undefined : ['dead', 'it has left the settings'];
  }
  if (server.maintenance || fleet.failureOf(server)) return undefined;
  const machine = fleet.machineOf(server);
  if (!machine) return ['dead', 'its server is gone'];
  const isOther = machine.id !== entry.serverId && ![machine.id, entry.serverId].includes('static');
  const isWiped = entry.joined && !view.unreached.has(server) && !view.storedOn(server);
  if (isOther || isWiped) return ['dead', 'its server was replaced'];
  const install = server.orphan
    ? undefined
    : infra.installs.get(installId('cluster', view.cluster.name, entry.hostname));
  if (!install) return ['left', 'it has left the settings'];
  if (server.surplus) return ['asked', 'its pool has fewer replicas now'];
  return install.absent ? ['asked', 'it is marked absent'] : undefined;
}
