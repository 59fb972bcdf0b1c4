import type { Outcome, Step } from '../graph/step.js';
import { installPlace } from '../runner/place.js';
import { checkHealth } from '../steps/health.js';
import { removalId, removalSteps, rivalsOf, type Removals } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import { UNCHANGED } from '../steps/trivial.js';

const ALL_HEALTHY = 'health';

/** What is absent goes after what takes its place; what is pruned, only after everything else is healthy. */
export function orderRemovals(
  run: Run,
  removing: Step[],
  converging: Step[],
  pruned: Removals,
  absent: Removals,
): Step[] {
  const shown = converging.filter(({ info }) => info);
  const prunedIds = new Set(removalSteps(run, pruned).flatMap(({ id, info }) => (info ? id : [])));
  const evictionsOn = (server: string | undefined): Step[] =>
    shown.filter(({ info }) => info?.kind === 'evict' && info.server === server);
  // Removals on one server form a chain, so if one must precede an install there, none can wait for one.
  const makingRoom = new Set(
    absent.packages.filter((removal) => rivalsOf(removal).length > 0).map(({ server }) => server.hostname),
  );
  for (const step of removing) {
    const { kind, name, server } = step.info ?? {};
    const rivals = absent.packages
      .filter((removal) => removalId(run, removal) === step.id)
      .flatMap((removal) => rivalsOf(removal));
    for (const rival of converging.filter(({ id }) => rivals.includes(id)))
      rival.needs = [...(rival.needs ?? []), step.id];
    const related = shown.filter(
      ({ info }) =>
        (info?.server === server && !makingRoom.has(server ?? '')) ||
        (kind !== 'taskserv' && info?.kind === 'cluster' && info.name === name),
    );
    const before = prunedIds.has(step.id) ? [ALL_HEALTHY] : [...related, ...evictionsOn(server)].map(({ id }) => id);
    if (step.info) step.needs = [...(step.needs ?? []), ...before];
  }
  return prunedIds.size === 0
    ? removing
    : [
        healthStep(
          run,
          shown.map(({ id }) => id),
        ),
        ...removing,
      ];
}

function healthStep(run: Run, needs: string[]): Step {
  const checkAll = async (): Promise<Outcome> => {
    const installs = run.phase === 'apply' ? [...run.installs].filter(({ server }) => !server.maintenance) : [];
    const failures = await Promise.all(
      installs.map(async (install) => {
        const record = run.hosts.of(install.server).records?.get(installPlace(install))?.record;
        const failure = record && (await checkHealth(run, install.server, installPlace(install), record));
        return failure?.with({ message: `nothing is pruned while ${install.id} is unhealthy: ${failure.message}` });
      }),
    );
    const failure = failures.find((each) => each !== undefined);
    if (failure) throw failure;
    return UNCHANGED;
  };
  return { id: ALL_HEALTHY, info: { kind: 'health', name: 'all', quiet: true }, needs, run: checkAll };
}
