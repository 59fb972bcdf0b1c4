import { ProvisioningError } from '../errors/error.js';
import type { Outcome, Step, StepContext } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { reboot } from '../hosts/reboot.js';
import type { Task } from '../hosts/task.js';
import { budgetOf, inBatches, type Batching } from '../operations/batches.js';
import { execute } from '../operations/execute.js';
import { presentServers, selectServers } from '../operations/select.js';
import { fingerprintOf } from '../render/digest.js';
import { exportsOf } from '../render/environment.js';
import { parseOutputs } from '../runner/outputs.js';
import type { Journal } from '../runner/record.js';
import type { Server } from '../settings/infra.js';
import { requireWellFormed } from '../steps/action.js';
import { discardJob } from '../steps/health.js';
import { inlineTask } from '../steps/inline-task.js';
import type { Run } from '../steps/run.js';
import { durationOr } from '../text/duration.js';
import { list } from '../text/words.js';
import type { Attempt, Done } from './attempt.js';
import type { Outputs } from './checkpoint.js';
import { selectorsOf } from './footprint.js';
import { secretOutputsOf } from './workflow.js';

/** Runs a script on those of the selected servers where this run has not yet finished it. */
export async function runScript(run: Run, attempt: Attempt): Promise<Done> {
  const { work, settings, checkpoint } = attempt;
  const servers = selectServers(presentServers(run), selectorsOf(settings));
  await run.fleet.observe(servers);
  const finished = (): Map<string, Outputs> => checkpoint.steps.get(work.id)?.servers ?? new Map<string, Outputs>();
  const stepOf = (server: Server): Step => ({
    id: server.hostname,
    info: { kind: 'script', name: work.path.join('.'), server: server.hostname },
    run: (context) => {
      if (server.maintenance) return { action: 'none', status: 'skipped', reason: 'the server is in maintenance' };
      if (finished().has(server.hostname))
        return { action: 'none', status: 'unchanged', reason: 'it finished earlier' };
      return runOn(run, server, attempt, context);
    },
  });
  const batching = batchingOf(attempt);
  const batches = batching && inBatches(run, servers, stepOf, batching);
  const results = await execute(run, batches?.steps ?? servers.map(stepOf), undefined, servers);
  run.signal.throwIfAborted();

  const stopped = results.find(({ info, error }) => info?.kind === 'batch' && error)?.error;
  if (stopped) throw stopped;
  const failures = [
    ...results.flatMap(({ id, error }) => (error ? [[id, error] as const] : [])),
    ...(batches?.unhealthy ?? []),
  ];
  const failed = list(
    failures.map(([hostname]) => hostname),
    3,
  );
  const active = servers.filter(({ maintenance }) => !maintenance).map(({ hostname }) => hostname);
  const budget = budgetOf(settings.max_failures, active.length);
  const [[, first] = []] = failures;
  if (first && failures.length > budget) throw first.with({ message: `${failed}: ${first.message}` });
  if (first) run.events.warn(`${work.id} failed on ${failed}, which is within its budget of ${budget}`);
  // For each key, the first server in the settings that wrote it.
  const outputs = Object.assign({}, ...active.toReversed().map((hostname) => finished().get(hostname))) as Outputs;
  const where = active.length === 0 ? 'its servers are in maintenance' : `on ${list(active, 3)}`;
  return { outputs, changed: active.length > 0, reason: first ? `${where}; failed on ${failed}` : where };
}

async function runOn(run: Run, server: Server, attempt: Attempt, context: StepContext): Promise<Outcome> {
  const { work, checkpoint, variables } = attempt;
  const host = run.hosts.of(server);
  context.intend('update');
  await context.hold([run.serverLimit.claim(server.hostname)]);
  // The same place on every attempt, so that one after a kill finds the script that went on without it.
  const place = `job.${fingerprintOf([checkpoint.id, checkpoint.header.started, checkpoint.round, work.id]).slice(0, 16)}`;
  const need = { lock: true, patient: true, progress: (message: string) => context.progress(message) };
  const earlier = await host.use(need, (session) => session.stored<Journal>(place)?.record);
  const journal = earlier && !earlier.failed && !earlier.running ? earlier : undefined;
  const secret = secretOutputsOf(work);
  const maskOutputs = (text: string): void =>
    run.values.markSecret(secret.map((key) => parseOutputs(text).written.get(key)));
  const task: Task = {
    ...inlineTask(run, server, { name: 'script', text: work.text }, { place, journal }),
    replaces: earlier?.attempt,
    exports: exportsOf(variables),
    maskOutputs: secret.length > 0 ? maskOutputs : undefined,
  };
  try {
    const stored = await perform(task, {
      host,
      watcher: context,
      reboot: (boot) => reboot(run.fleet, host, boot, context),
    });
    requireWellFormed(stored.outputs, task.scripts[0]);
    const outputs = Object.fromEntries(parseOutputs(stored.outputs).values);
    attempt.note({ event: 'server', id: work.id, hostname: server.hostname, outputs });
  } catch (error) {
    // A script that ended just as it was to be stopped stays known as finished.
    if (error instanceof ProvisioningError && !run.signal.aborted) await discardJob(run, server, place);
    throw error;
  }
  await discardJob(run, server, place);
  return { action: 'update', status: 'changed' };
}

function batchingOf({ settings, variables }: Attempt): Batching | undefined {
  const { batch, pause, health, max_failures: maxFailures, skip_health: skipHealth } = settings;
  if (batch === undefined) return undefined;
  return {
    sizes: Array.isArray(batch) ? batch : String(batch).split(/ *, */),
    pauseMs: durationOr(pause, 0),
    maxFailures,
    skipHealth,
    health: health && {
      command: health.command,
      timeoutMs: durationOr(health.timeout, 60_000),
      intervalMs: durationOr(health.interval, 1000),
      exports: exportsOf(variables),
    },
  };
}
