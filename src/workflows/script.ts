import { ProvisioningError } from '../base/errors/error.js';
import { list } from '../base/text/words.js';
import type { Call } from '../commands/call.js';
import type { Server } from '../config/settings/infra.js';
import { presentServers, selectServers } from '../config/settings/select.js';
import { fingerprintOf } from '../config/yaml/fingerprint.js';
import type { StepResult } from '../engine/graph/step.js';
import { fixedUnit, maintenanceUnit, UNCHANGED, workUnit } from '../engine/simple-units.js';
import type { Io, Unit } from '../engine/unit.js';
import { runTaskWithDrain } from '../hosts/drain.js';
import { discardJob, inlineTask } from '../hosts/job.js';
import type { Task } from '../hosts/task.js';
import type { Workspace } from '../hosts/workspace.js';
import { outputMasker, requireWellFormed } from '../packages/outputs.js';
import { openContext } from '../planner/context.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import type { JobRecord } from '../remote/runner/record.js';
import { exportsOf } from '../render/environment.js';
import { inBatches } from '../rollout/batches.js';
import { excusedFailures, type Done, type OperationAttempt } from './attempt.js';
import type { Outputs } from './checkpoint.js';
import { scriptSelectors } from './footprint.js';
import { nameOf, secretOutputsOf } from './workflow.js';

/** Runs a script on those of the selected servers where this run has not yet finished it. */
export async function runScript(call: Call, workspace: Workspace, attempt: OperationAttempt): Promise<Done> {
  const { work, checkpoint } = attempt;
  const servers = selectServers(presentServers(workspace.infra), scriptSelectors(work.settings));
  await workspace.fleet.observe(servers);
  const finished = (): Map<string, Outputs> => checkpoint.steps.get(work.id)?.servers ?? new Map<string, Outputs>();
  const units = servers.map((server): Unit => {
    const links = { id: server.hostname, info: { kind: 'script', name: nameOf(work), server: server.hostname } };
    if (server.maintenance) return maintenanceUnit(links);
    if (finished().has(server.hostname)) return fixedUnit(links, { ...UNCHANGED, reason: 'it finished earlier' });
    const run = (io: Io): Promise<void> => runOn(workspace, server, attempt, io);
    return workUnit({ ...links, intent: 'update' }, run, { type: 'work', server });
  });
  const context = openContext(workspace, call.options);
  const { report } = await call.run(context, { units: inBatches(context, call.batching, units), locked: servers });
  const results = report.steps;
  workspace.signal.throwIfAborted();

  const excused = excusedFailures(attempt, results, work.settings.max_failures);
  if (!excused) throwFirstFailure(results);
  const active = servers.filter(({ maintenance }) => !maintenance).map(({ hostname }) => hostname);
  // Take each output from the first server in the settings that wrote it.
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

async function runOn(workspace: Workspace, server: Server, attempt: OperationAttempt, io: Io): Promise<void> {
  const { work, checkpoint, variables } = attempt;
  // Use the same folder on the server for every attempt, so that a run resumed after a kill finds its earlier script.
  const place = `job.${fingerprintOf([checkpoint.id, checkpoint.header.started, checkpoint.round, work.id]).slice(0, 16)}`;
  const earlier = await workspace.hosts
    .of(server)
    .use(io.access, (session) => session.stored<JobRecord>(place)?.record);
  const initial = earlier && !earlier.failed && !earlier.running ? earlier : undefined;
  const task: Task = {
    ...inlineTask(workspace, server, { name: 'script', text: work.text }, { place, initial }),
    replaces: earlier?.attempt,
    exports: exportsOf(variables),
    maskOutputs: outputMasker(workspace, secretOutputsOf(work)),
  };
  try {
    const stored = await runTaskWithDrain(workspace, server, task, io);
    requireWellFormed(stored.outputs, task.scripts[0]);
    const outputs = Object.fromEntries(parseOutputs(stored.outputs).values);
    checkpoint.note({ event: 'server', id: work.id, hostname: server.hostname, outputs });
  } catch (error) {
    checkpoint.note({ event: 'server-failed', id: work.id, hostname: server.hostname });
    // Keep the job after an interruption, since its script may have finished just as it was to be stopped.
    if (error instanceof ProvisioningError && !workspace.signal.aborted) await discardJob(workspace, server, place);
    throw error;
  }
  await discardJob(workspace, server, place);
}
