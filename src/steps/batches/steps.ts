import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError } from '../../errors/error.js';
import type { Outcome, Step, StepContext } from '../../graph/step.js';
import type { Server } from '../../settings/infra.js';
import { formatDuration } from '../../text/duration.js';
import { count, list } from '../../text/words.js';
import type { Run } from '../run.js';
import { UNCHANGED } from '../trivial.js';
import { budgetOf, splitIntoBatches, type Batching } from './batching.js';
import { requireHealthy } from './health.js';
import { rolloutOrder } from './order.js';

const gateId = (index: number): string => `batch/${index + 1}`;
const healthId = ({ hostname }: Server): string => `health/${hostname}`;

/**
 * The same graph, in the run's batches if it has any. After each batch come its servers' health checks, and a gate that
 * the next must pass. A step that `isBatched` turns down, or whose server is in maintenance, waits for no gate.
 */
export function inBatches(run: Run, steps: Step[], isBatched: (step: Step) => boolean = () => true): Step[] {
  const { batching } = run.options;
  if (!batching) return steps;
  const known = new Map([...run.fleet.orphans().map((each) => [each.hostname, each] as const), ...run.infra.servers]);
  const serverOf = new Map<string, Server>();
  for (const { id, info } of steps.filter(isBatched)) {
    const server = known.get(info?.server ?? '');
    if (server && !server.maintenance) serverOf.set(id, server);
  }
  const batches = new Batches(run, batching, rolloutOrder(run, steps, serverOf), serverOf);
  return run.phase === 'apply' ? batches.around(steps) : steps.map((step) => batches.labelled(step));
}

/** Servers come up outside the batches, since any install may need their addresses. */
export function installsInBatches(run: Run, steps: Step[]): Step[] {
  const ids = new Set([...run.installs].map(({ id }) => id));
  return inBatches(run, steps, ({ id }) => ids.has(id));
}

class Batches {
  private readonly batches: Server[][];
  private readonly numbers: Map<Server | undefined, number>;
  private readonly budget: number;
  private readonly failed: string[] = [];
  private readonly changed = new Set<Server>();

  constructor(
    private readonly run: Run,
    private readonly batching: Batching,
    servers: Server[],
    /** By step id. */
    private readonly serverOf: Map<string, Server>,
  ) {
    this.batches = splitIntoBatches(servers, batching.sizes);
    this.numbers = new Map(this.batches.flatMap((batch, index) => batch.map((server) => [server, index + 1])));
    this.budget = budgetOf(batching.maxFailures, servers.length);
  }

  /** Listed batch by batch, which is how a report reads best. */
  around(steps: Step[]): Step[] {
    const own = new Map<Server | undefined, Step[]>();
    for (const step of steps) {
      const server = this.serverOf.get(step.id);
      own.set(server, own.get(server) ?? []);
      own.get(server)?.push(step);
    }
    const batched = this.batches.flatMap((batch, index): Step[] => {
      const before = index === 0 ? [] : [gateId(index - 1)];
      const work = batch.flatMap((server) => (own.get(server) ?? []).map((step) => this.gated(step, server, before)));
      const ended: Step = { id: `${gateId(index)}/ended`, after: work.map(({ id }) => id), run: () => UNCHANGED };
      const checks = batch.map((server) => this.healthStep(server, own.get(server) ?? [], ended));
      const gate: Step = {
        id: gateId(index),
        info: { kind: 'batch', name: String(index + 1), quiet: true },
        needs: before,
        after: checks.map(({ id }) => id),
        run: (context) => this.pass(batch, index, context),
      };
      return [...work, ended, ...checks, gate];
    });
    return [...(own.get(undefined) ?? []), ...batched];
  }

  /** For a run that only looks: it has no gates, and says which batch the step would be in. */
  labelled(step: Step): Step {
    const number = this.numbers.get(this.serverOf.get(step.id));
    if (number === undefined) return step;
    return {
      ...step,
      run: async (context) => {
        const outcome = await step.run(context);
        return { ...outcome, reason: [`batch ${number}`, outcome.reason].filter(Boolean).join('; ') };
      },
    };
  }

  private gated(step: Step, server: Server, gates: string[]): Step {
    return {
      ...step,
      needs: [...gates, ...(step.needs ?? [])],
      run: async (context) => {
        const outcome = await step.run(context);
        if (outcome.status === 'changed') this.changed.add(server);
        return outcome;
      },
    };
  }

  /** It is skipped where the server's work failed, so it stands for both. */
  private healthStep(server: Server, work: Step[], batchEnded: Step): Step {
    return {
      id: healthId(server),
      info: { kind: 'health', name: server.hostname, server: server.hostname, quiet: true },
      needs: [...work.map(({ id }) => id), batchEnded.id],
      run: (context) => requireHealthy(this.run, server, this.batching, context).then(() => UNCHANGED),
    };
  }

  private async pass(batch: Server[], index: number, context: StepContext): Promise<Outcome> {
    const { failed, budget } = this;
    const { pauseMs } = this.batching;
    for (const server of batch) if (context.failureOf(healthId(server)) !== undefined) failed.push(server.hostname);
    const left = this.batches.slice(index + 1).flat().length;
    if (left === 0) return UNCHANGED;
    if (failed.length > budget) {
      const message = `${list(failed, 3)} failed, over the budget of ${budget}, which leaves ${count(left, 'server')} untouched`;
      throw new ProvisioningError('rollout_stopped', message);
    }
    if (pauseMs && batch.some((server) => this.changed.has(server))) {
      context.progress(`pausing for ${formatDuration(pauseMs)}`);
      await sleep(pauseMs, undefined, { signal: context.signal });
    }
    return UNCHANGED;
  }
}
