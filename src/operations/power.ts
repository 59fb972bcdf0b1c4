import { ProvisioningError } from '../errors/error.js';
import type { Problems } from '../errors/problems.js';
import type { Outcome, Step, StepContext } from '../graph/step.js';
import { runningTimeoutOf } from '../hosts/host.js';
import { reboot, restartThroughProvider } from '../hosts/reboot.js';
import type { Machine } from '../providers/provider.js';
import type { Server } from '../settings/infra.js';
import { inBatches } from '../steps/batches/steps.js';
import { awaitTurn, hostedClusters, pacingClaims, restarting } from '../steps/gates.js';
import type { Run } from '../steps/run.js';
import { aboutServer, leftInMaintenance } from '../steps/trivial.js';
import { withServers } from './converge.js';
import { execute, type Report } from './execute.js';
import { ownedAmong, selectKnown } from './select-known.js';
import { selectsAll, type Selectors } from './select.js';

export type Power = 'start' | 'stop' | 'restart';

const CHANGED: Outcome = { action: 'update', status: 'changed' };

/** Starts, stops or restarts servers. Restarts roll within what the clusters on them can spare. */
export async function switchServers(run: Run, power: Power, selectors: Selectors, problems: Problems): Promise<Report> {
  const known = (await selectKnown(run, selectors, problems)).filter(
    (server) => !server.absent || power === 'stop' || !selectsAll(selectors),
  );
  const servers = power === 'restart' ? known : ownedAmong(run, known, selectors, power);
  const steps = servers
    .filter(({ maintenance }) => !maintenance)
    .map((server): Step => ({
      ...aboutServer(server),
      run: (context) => {
        context.intend('update');
        if (run.phase === 'check') return { action: 'update', status: 'planned', reason: power };
        return { start, stop, restart }[power](run, server, run.fleet.machineOf(server), context, servers);
      },
    }));
  const graph = [...leftInMaintenance(servers), ...inBatches(run, steps)];
  return withServers(run, servers, await execute(run, graph, undefined, power === 'start' ? [] : servers));
}

function existing({ hostname }: Server, machine: Machine | undefined): Machine {
  if (machine) return machine;
  throw new ProvisioningError('server_missing', `${hostname} does not exist`, {
    hint: '"provisioning server create" makes it.',
  });
}

async function start(run: Run, server: Server, found: Machine | undefined, context: StepContext): Promise<Outcome> {
  const machine = existing(server, found);
  const host = run.hosts.of(server);
  const isRunning = machine.state === 'running';
  if (!isRunning) {
    await context.hold([run.serverLimit.claim(server.hostname)]);
    context.progress('starting');
    await run.fleet.change(server, (account) => account.start(machine, runningTimeoutOf(server)));
    await host.expectBoot();
  }
  await host.use({ patient: true, progress: (message) => context.progress(message) }, () => undefined);
  return isRunning
    ? { action: 'none', status: 'unchanged', reason: 'it runs already' }
    : { ...CHANGED, reason: 'started' };
}

async function stop(
  run: Run,
  server: Server,
  machine: Machine | undefined,
  context: StepContext,
  all: Server[],
): Promise<Outcome> {
  if (!machine || machine.state === 'stopped') {
    return { action: 'none', status: 'unchanged', reason: machine ? 'it is stopped already' : 'it does not exist' };
  }
  const host = run.hosts.of(server);
  await host.reach({ lock: true, progress: (message) => context.progress(message) });
  // Only --max-unavailable keeps a cluster's members from being stopped, and not when all of them are.
  const hosted = run.options.maxUnavailable === undefined ? [] : hostedClusters(run, server);
  const guarded = hosted.filter(({ cluster }) => cluster.members.some((member) => !all.includes(member.server)));
  await Promise.all(guarded.map((view) => view.seize()));
  await awaitTurn(run, context, server, guarded, pacingClaims(run, server));
  for (const { rollout } of guarded) rollout.down.set(server.hostname, 'is stopped');
  context.progress('stopping');
  await host.expectBoot();
  await run.fleet.change(server, (account) => account.stop(machine, runningTimeoutOf(server)));
  return { ...CHANGED, reason: 'stopped' };
}

async function restart(run: Run, server: Server, machine: Machine | undefined, context: StepContext): Promise<Outcome> {
  const host = run.hosts.of(server);
  existing(server, machine);
  await restarting(run, context, server, async () => {
    context.progress('restarting');
    // Through the provider where there is one, which also works for a server that hangs.
    if (server.account.type.traits.ownsServers) await restartThroughProvider(run.fleet, host, context);
    else await reboot(run.fleet, host, await host.use({}, (session) => session.boot), context);
  });
  return { ...CHANGED, reason: 'restarted' };
}
