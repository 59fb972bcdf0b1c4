import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError, toProvisioningError } from '../errors/error.js';
import { LastLines } from '../events/lines.js';
import { shareOf } from '../graph/limit.js';
import type { Outcome, Step, StepContext } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { isJobPlace } from '../runner/place.js';
import { isInstalled } from '../runner/record.js';
import type { Server } from '../settings/infra.js';
import { checkHealth, discardJob } from '../steps/health.js';
import { inlineTask } from '../steps/inline-task.js';
import type { Run } from '../steps/run.js';
import { formatDuration } from '../text/duration.js';
import { count, list } from '../text/words.js';

export interface Batching {
  /** Counts or percentages. The last one repeats. */
  sizes: (string | number)[];
  pauseMs?: number;
  /** How many servers may fail before the rest are left alone: a count or a percentage. */
  maxFailures?: string | number;
  /** Leaves out the health checks of the installed packages. */
  skipHealth?: boolean;
  /** A further check, with the shell text that sets its variables. */
  health?: { command: string; timeoutMs?: number; intervalMs?: number; exports?: string };
}

export interface Batches {
  steps: Step[];
  /** Hostname → why, for each server that a gate has found unhealthy. */
  unhealthy: Map<string, ProvisioningError>;
}

export function splitIntoBatches<Item>(items: Item[], sizes: Batching['sizes']): Item[][] {
  const batches: Item[][] = [];
  for (let start = 0; start < items.length;) {
    const size = shareOf(sizes[batches.length] ?? sizes.at(-1) ?? '100%', items.length);
    batches.push(items.slice(start, (start += size)));
  }
  return batches;
}

export function budgetOf(amount: Batching['maxFailures'] = 0, total: number): number {
  const text = String(amount);
  return text.endsWith('%') ? Math.floor((total * parseInt(text)) / 100) : Number(text);
}

/** One step per server, with a gate after each batch that the next must pass. A server in maintenance is in none. */
export function inBatches(run: Run, servers: Server[], stepOf: (server: Server) => Step, batching: Batching): Batches {
  const active = servers.filter(({ maintenance }) => !maintenance);
  const batches = splitIntoBatches(active, batching.sizes);
  const budget = budgetOf(batching.maxFailures, active.length);
  const unhealthy = new Map<string, ProvisioningError>();
  const failed: string[] = [];
  const changed = new Set<Server>();

  const gate = async (index: number, ids: Map<Server, string>, context: StepContext): Promise<Outcome> => {
    if (run.phase === 'check') return { action: 'none', status: 'planned' };
    const judge = async ([server, id]: [Server, string]): Promise<string[]> => {
      if (context.failureOf(id) !== undefined) return [server.hostname];
      const failure = await healthFailure(run, server, batching, context);
      if (failure) unhealthy.set(server.hostname, failure);
      return failure ? [`${server.hostname} (${failure.message})`] : [];
    };
    failed.push(...(await Promise.all([...ids].map(judge))).flat());
    const left = batches.slice(index + 1).flat().length;
    if (failed.length > budget && left > 0) {
      const message = `${list(failed, 3)} failed, over the budget of ${budget}, which leaves ${count(left, 'server')} untouched`;
      throw new ProvisioningError('rollout_stopped', message, { details: [...unhealthy.values()][0]?.details });
    }
    if (left > 0 && batching.pauseMs && [...ids.keys()].some((server) => changed.has(server))) {
      context.progress(`pausing for ${formatDuration(batching.pauseMs)}`);
      await sleep(batching.pauseMs, undefined, { signal: context.signal });
    }
    return { action: 'none', status: 'unchanged' };
  };

  const steps = batches.flatMap((batch, index): Step[] => {
    const needs = index === 0 ? [] : [`batch/${index}`];
    const ids = new Map<Server, string>();
    const own = batch.map((server): Step => {
      const step = stepOf(server);
      ids.set(server, step.id);
      const noting = async (context: StepContext): Promise<Outcome> => {
        const outcome = await step.run(context);
        if (outcome.status === 'changed') changed.add(server);
        return outcome;
      };
      return { ...step, needs, run: noting };
    });
    const info = { kind: 'batch', name: String(index + 1), quiet: true };
    const after = [...ids.values()];
    return [...own, { id: `batch/${index + 1}`, info, needs, after, run: (context) => gate(index, ids, context) }];
  });
  return { steps: [...steps, ...servers.filter(({ maintenance }) => maintenance).map(stepOf)], unhealthy };
}

/** Waits for the checks of all that is installed on a server, and then for the batch's own. */
async function healthFailure(
  run: Run,
  server: Server,
  { skipHealth, health }: Batching,
  context: StepContext,
): Promise<ProvisioningError | undefined> {
  if (skipHealth && !health) return undefined;
  const host = run.hosts.of(server);
  const progress = (message: string): void => context.progress(`${server.hostname}: ${message}`);
  const printed = new LastLines();
  try {
    await host.use({ patient: true, progress }, () => undefined);
    for (const [place, { record }] of skipHealth ? [] : [...(host.records ?? [])]) {
      if (isJobPlace(place) || !isInstalled(record)) continue;
      const failure = await checkHealth(run, server, place, record, { wait: true, progress });
      if (failure) return failure;
    }
    if (!health) return undefined;
    const { command, timeoutMs = 60_000, intervalMs = 1000, exports } = health;
    const check = { label: command.trim().split('\n')[0] ?? '', command, timeoutMs, intervalMs };
    const task = inlineTask(run, server, { name: 'health', text: '' });
    await perform(
      { ...task, scripts: [], checks: [check], checkSource: 'server', exports, locked: false },
      { host, watcher: { signal: context.signal, progress, output: (bytes) => printed.add(bytes) } },
    ).finally(() => discardJob(run, server, task.place));
    return undefined;
  } catch (error) {
    context.signal.throwIfAborted();
    return toProvisioningError(error).with({ details: printed.lines() });
  }
}
