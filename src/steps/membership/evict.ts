import type { Outcome, Step, StepContext } from '../../graph/step.js';
import { findAction, runAction } from '../action.js';
import type { Run } from '../run.js';
import { evictionId, type Departure } from './departures.js';
import { chooseLeader, memberVariables, onLeader } from './leader.js';

/** One step per departure. Within a cluster they go one after another, the dead first. */
export function evictionSteps(run: Run, departures: Departure[]): Step[] {
  const previous = new Map<Departure['view'], string>();
  const isUp = ({ kind, view, entry }: Departure): number => {
    const server = view.serverOf(entry);
    return Number(kind !== 'dead' && server !== undefined && !view.unreached.has(server));
  };
  return departures
    .toSorted((a, b) => isUp(a) - isUp(b))
    .map((departure) => {
      const { view, entry } = departure;
      const [id, before] = [evictionId(departure), previous.get(view)];
      previous.set(view, id);
      return {
        id,
        info: { kind: 'evict', name: view.cluster.name, server: entry.hostname },
        needs: before === undefined ? [] : [before],
        loss: { text: `evict ${entry.hostname} from the cluster ${view.cluster.name}` },
        target: entry.admission,
        run: (context) => evict(run, departure, context),
      };
    });
}

async function evict(run: Run, departure: Departure, context: StepContext): Promise<Outcome> {
  const { view, entry } = departure;
  const { hostname } = entry;
  const { skipEvict } = run.options;
  const reason = `${departure.reason}${skipEvict ? '; evict.sh is skipped' : ''}`;
  context.intend('delete');
  if (run.phase !== 'apply') return { action: 'delete', status: 'planned', reason };

  await view.seize();
  if (view.rosterEntry(hostname)?.admission !== entry.admission)
    return { action: 'none', status: 'unchanged', reason: 'evicted already' };
  if (departure.kind === 'dead') view.rollout.down.set(hostname, 'is gone');
  await context.hold([view.rollout.eviction(context.id, hostname, skipEvict ? Infinity : view.capacityFor(hostname))]);
  if (!skipEvict) {
    const leader = await chooseLeader(run, view, hostname);
    const script = findAction(leader, 'evict');
    if (script)
      await runAction(run, leader, script, onLeader(context, leader.install.server.hostname), {
        variables: memberVariables(entry),
      });
  }
  await view.changeRoster(hostname, (members) => members.filter((member) => member.hostname !== hostname));
  view.rollout.down.delete(hostname);
  return { action: 'delete', status: 'changed', reason };
}
