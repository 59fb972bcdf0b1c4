import { ProvisioningError } from '../errors/error.js';
import type { Outcome, Step, StepContext, StepResult } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { reboot } from '../hosts/reboot.js';
import type { Task } from '../hosts/task.js';
import { execute } from '../operations/execute.js';
import { presentServers, selectServers } from '../operations/select.js';
import { fingerprintOf } from '../render/digest.js';
import { exportsOf } from '../render/environment.js';
import { parseOutputs } from '../runner/outputs.js';
import type { Journal } from '../runner/record.js';
import type { Server } from '../settings/infra.js';
import { requireWellFormed } from '../steps/action.js';
import { inBatches } from '../steps/batches/steps.js';
import { discardJob, inlineTask } from '../steps/job.js';
import type { Run } from '../steps/run.js';
import { IN_MAINTENANCE } from '../steps/trivial.js';
import { list } from '../text/words.js';
import type { Attempt, Done } from './attempt.js';
import { excusedFailures } from './budget.js';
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
      if (server.maintenance) return IN_MAINTENANCE;
      if (finished().has(server.hostname))
        return { action: 'none', status: 'unchanged', reason: 'it finished earlier' };
      return runOn(run, server, attempt, context);
    },
  });
  const results = await execute(run, inBatches(run, servers.map(stepOf)), undefined, servers);
  run.signal.throwIfAborted();

  const excused = excusedFailures(attempt, results, settings.max_failures);
  if (!excused) throwFirstFailure(results);
  const active = servers.filter(({ maintenance }) => !maintenance).map(({ hostname }) => hostname);
  // For each key, the first server in the settings that wrote it.
  const outputs = Object.assign({}, ...active.toReversed().map((hostname) => finished().get(hostname))) as Outputs;
  const where = active.length === 0 ? 'its servers are in maintenance' : `on ${list(active, 3)}`;
  return { outputs, changed: active.length > 0, reason: excused ? `${where}; failed on ${excused}` : where };
}

function throwFirstFailure(results: StepResult[]): void {
  const failures = results.filter(({ error }) => error);
  const first = failures[0]?.error;
  const hostnames = failures.flatMap(({ info }) => info?.server ?? []);
  if (first) throw first.with({ message: `${list(hostnames, 3)}: ${first.message}` });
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
