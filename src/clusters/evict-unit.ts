import { joinReasons } from '../engine/driver.js';
import type { Change, Unit } from '../engine/unit.js';
import { groupBy } from '../base/group.js';
import { findAction, runAction } from '../packages/action.js';
import type { RosterEntry } from '../remote/runner/record.js';
import { evictionId } from './cluster-state.js';
import { DEPARTURES, isDown, kindOf, type Departure } from './departures.js';
import { chooseLeader, memberVariables, onLeader, requireLeader } from './leader.js';

export const departureId = ({ state, hostname }: Departure): string => evictionId(state.cluster.name, hostname);

/** One unit per departure. Within a cluster they go one after another, and those that are down go first. */
export function evictUnits(departures: Departure[]): Unit[] {
  const isUp = (departure: Departure): number => Number(kindOf(departure) !== 'dead' && !isDown(departure));
  const sorted = departures.toSorted((a, b) => isUp(a) - isUp(b));
  return [...groupBy(sorted, ({ state }) => state).values()].flatMap((own) =>
    own.map((departure, index) => evictUnit(departure, own.slice(Math.max(0, index - 1), index).map(departureId))),
  );
}

/** Has a leader run evict.sh, and takes the member out of the roster. */
function evictUnit(
  departure: Departure,
  needs: string[],
): Unit<RosterEntry | undefined, Change & { admission?: string }> {
  const { state, hostname } = departure;
  const { name } = state.cluster;
  const { skipEvict = false } = state.options;
  const reason = joinReasons(DEPARTURES[departure.why].text, skipEvict ? 'evict.sh is skipped' : undefined);
  return {
    id: departureId(departure),
    info: { kind: 'evict', name, server: hostname },
    needs,
    intent: 'delete',
    losses: [{ text: `evict ${hostname} from the cluster ${name}` }],
    check: () => ({ action: 'delete', status: 'planned', reason }),
    observe: () => state.rosterEntry(hostname),
    decide(entry) {
      const isSame = entry?.admission === departure.entry.admission;
      return isSame ? { action: 'delete', admission: entry.admission } : { action: 'none' };
    },
    describe: ({ action }) => (action === 'none' ? 'evicted already' : reason),
    disrupts({ action }) {
      if (action === 'none') return undefined;
      const isDead = kindOf(departure) === 'dead';
      return { type: 'evict', cluster: name, hostname, isDead, isForced: skipEvict, drains: departure.drains };
    },
    vet({ action }) {
      if (action !== 'none' && !skipEvict) requireLeader(state, hostname);
    },
    async apply({ action }, entry, io) {
      if (action === 'none' || !entry) return;
      if (!skipEvict) {
        const leader = await chooseLeader(state, hostname);
        const script = findAction(leader, 'evict');
        if (script)
          await runAction(state.workspace, leader, script, onLeader(io, leader), { variables: memberVariables(entry) });
      }
      await state.changeRoster(hostname, (members) => members.filter((member) => member.hostname !== hostname));
    },
  };
}
