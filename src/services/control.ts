import { ProvisioningError } from '../errors/error.js';
import { Limit } from '../graph/limit.js';
import type { Outcome, Step, StepContext } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { execute, type Report } from '../operations/execute.js';
import { installPlace } from '../runner/place.js';
import type { Install } from '../settings/infra.js';
import { inBatches } from '../steps/batches/steps.js';
import type { ClusterView } from '../steps/cluster-view.js';
import { awaitRecovery, awaitTurn, hostedClusters, taskservClaims } from '../steps/gates.js';
import { checkHealth } from '../steps/health.js';
import { discardJob, inlineTask } from '../steps/job.js';
import { readKept } from '../steps/kept.js';
import { maskOutputs } from '../steps/outputs.js';
import { perRun, type Run } from '../steps/run.js';
import { IN_MAINTENANCE } from '../steps/trivial.js';
import { quote } from '../text/shell.js';
import { list } from '../text/words.js';
import { inDependencyOrder } from './order.js';
import { declaredBy, type Service, type ServiceGroup } from './registry.js';
import { unitStates } from './status.js';

export type Verb = 'start' | 'stop' | 'restart';

const DONE = { start: 'started', stop: 'stopped', restart: 'restarted' };
const STOPPED = ['inactive', 'failed'];

/** Paces the stopping of a whole cluster, whose health no longer matters. */
const shutdownOf = perRun((_, view: ClusterView) => new Limit(view.capacityFor('')));

/** One step per install, in dependency order: stopping goes the other way round. */
export async function controlServices(run: Run, verb: Verb, groups: ServiceGroup[]): Promise<Report> {
  const selected = new Set(groups.map(({ install }) => install));
  const steps = new Map<Install, Step>();
  for (const group of groups) {
    const { kind, name, server } = group.install;
    const hasNamesake = server.installs.some((other) => other.name === name && other.kind !== kind);
    steps.set(group.install, {
      id: `service/${hasNamesake ? `${kind}.` : ''}${name}/${server.hostname}`,
      info: { kind: 'service', name, server: server.hostname },
      run: (context) => {
        if (server.maintenance) return IN_MAINTENANCE;
        if (run.phase === 'check')
          return { action: 'update', status: 'planned', reason: `${verb} ${namesOf(group.services)}` };
        context.intend('update');
        return control(run, verb, group, selected, context);
      },
    });
  }
  const servers = [...selected].map(({ server }) => server);
  const ordered = inBatches(run, inDependencyOrder(run.infra, steps, verb === 'stop'));
  return { phase: run.phase, steps: await execute(run, ordered, undefined, servers) };
}

const namesOf = (services: Service[]): string => list(services.map(({ name }) => name));

async function control(
  run: Run,
  verb: Verb,
  { install, services, failure }: ServiceGroup,
  selected: Set<Install>,
  context: StepContext,
): Promise<Outcome> {
  const { server } = install;
  const place = installPlace(install);
  const progress = (message: string): void => context.progress(message);
  if (failure) throw failure;
  const stored = await run.hosts.of(server).use({ lock: true, progress }, (session) => session.stored(place));
  if (!stored) {
    if (verb === 'stop') return { action: 'none', status: 'unchanged', reason: 'it is not installed' };
    throw new ProvisioningError('not_installed', `${install.name} is not installed on ${server.hostname}`);
  }
  // What a unit logs may hold the install's secrets.
  maskOutputs(run, stored, install);
  await readKept(run, server, place, stored.record);

  const states = await unitStates(run, server, services);
  const isStopped = (index: number): boolean => STOPPED.includes(states[index] ?? '');
  const due = services.filter(
    (_, index) => verb === 'restart' || (verb === 'start' ? states[index] !== 'active' : !isStopped(index)),
  );
  if (due.length === 0)
    return {
      action: 'none',
      status: 'unchanged',
      reason: verb === 'start' ? 'it runs already' : 'it is stopped already',
    };

  const hosted = hostedClusters(run, server);
  const own = hosted.filter((view) => view.place === place);
  const goesWhole = ({ cluster }: ClusterView): boolean =>
    verb === 'stop' &&
    cluster.members.every(
      (member) => selected.has(member) || member.server.maintenance || declaredBy(member).length === 0,
    );
  // Starting takes nothing away, and members that need a quorum can only start together.
  const takesTurn = verb !== 'start' && !services.every((_, index) => isStopped(index));
  const guarded = takesTurn ? hosted.filter((view) => !goesWhole(view)) : [];
  if (takesTurn) {
    await Promise.all(guarded.map((view) => view.seize()));
    const paced = own.filter(goesWhole).map((view) => shutdownOf(run, view).claim(server.hostname));
    await awaitTurn(run, context, server, guarded, [...taskservClaims(run, install), ...paced]);
  } else {
    await context.hold([run.serverLimit.claim(server.hostname)]);
  }

  await systemctl(run, install, verb, verb === 'stop' ? due.toReversed() : due, context);
  if (verb === 'stop') {
    for (const { rollout } of own) rollout.down.set(server.hostname, 'is stopped');
  } else {
    const unhealthy = await checkHealth(run, server, place, stored.record, { wait: true, progress });
    if (unhealthy) throw unhealthy;
    for (const { rollout } of own) rollout.down.delete(server.hostname);
    await awaitRecovery(
      run,
      context,
      server,
      guarded.filter((view) => !own.includes(view)),
    );
  }
  return { action: 'update', status: 'changed', reason: `${DONE[verb]} ${namesOf(due)}` };
}

async function systemctl(
  run: Run,
  { server }: Install,
  verb: Verb,
  services: Service[],
  context: StepContext,
): Promise<void> {
  const text = services
    .map(({ unit }) => quote(unit))
    .map(
      (unit) =>
        `systemctl --no-ask-password ${verb} -- ${unit} || { s=$?; journalctl -q -n 8 -u ${unit} || :; exit $s; }`,
    )
    .join('\n');
  const task = inlineTask(run, server, { name: 'systemctl', text });
  await perform(task, { host: run.hosts.of(server), watcher: context }).finally(() =>
    discardJob(run, server, task.place),
  );
}
