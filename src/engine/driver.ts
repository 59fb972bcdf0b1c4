// The one place that knows the phase: how far each unit of a command is taken.
import { refusal } from '../base/errors/problems.js';
import type { EventStream } from './events/stream.js';
import { Skip, type Claim, type Outcome, type StepContext, type StepResult } from './graph/step.js';
import { fingerprintOf } from '../config/yaml/fingerprint.js';
import type { Disruption, Gate } from './disruption.js';
import { schedule } from './schedule.js';
import { UNCHANGED } from './simple-units.js';
import type { Access, Change, Io, Loss, Unit } from './unit.js';
import { Upstream } from './upstream.js';

/** `check` uses no network, `plan` only reads, and `apply` writes. `review` is a plan under the locks of an apply. */
type Phase = 'check' | 'plan' | 'review' | 'apply';

export interface Graph<Extra = unknown> {
  units: Unit[];
  /** Missing where no unit disrupts anything. */
  gate?: Gate;
  /** Resolves if the operator agrees to these losses, and throws if not. */
  confirm?: (losses: Loss[]) => Promise<void>;
  /** Takes the locks that are needed before the first unit. */
  lock?: () => Promise<void>;
  /** An apply calls this once nothing can refuse it any more. */
  onStart?: () => void;
  /** Removals that were not asked for. They are found after the other units have run, and are only reported. */
  leftOver?: () => Promise<Unit[]>;
  /** What an apply adds to its report. */
  afterApply?: () => Extra;
  /** With this name, a plan has a digest. */
  name?: string;
}

export interface Report {
  phase: 'check' | 'plan' | 'apply';
  steps: StepResult[];
  /** Of a plan, for `apply --expect-plan`. */
  digest?: string;
}

interface Decision {
  change: Change;
  seen: unknown;
  disruption: Disruption | undefined;
}

/** Left-over removals are only reported, so none has to wait for another unit. */
const NO_WAITS = { needs: [], after: [], yieldsTo: [], follows: undefined, round: undefined };

export class Driver {
  readonly upstream = new Upstream();
  /** For reads outside a unit. They take a lock only when a plan is being reviewed. */
  readonly readAccess: Access;
  /** For units, and for work that may change a server. */
  readonly access: Access;
  /** By step id: the data behind each decision of a plan. */
  private readonly planned = new Map<string, unknown>();

  private constructor(
    private readonly phase: Phase,
    private readonly events: EventStream,
    private readonly signal: AbortSignal,
  ) {
    this.readAccess = { lock: phase === 'review', waits: false };
    this.access = { lock: phase === 'review' || phase === 'apply', waits: phase === 'apply' };
  }

  static for(mode: { offline: boolean; readOnly: boolean }, events: EventStream, signal: AbortSignal): Driver {
    if (mode.offline) return new Driver('check', events, signal);
    return new Driver(mode.readOnly ? 'plan' : 'apply', events, signal);
  }

  /** Reads from the network before a graph is built. `--check` leaves that out, and gets undefined. */
  async unlessOffline<Result>(read: () => Promise<Result>): Promise<Result | undefined> {
    return this.phase === 'check' ? undefined : read();
  }

  /** Plans under the locks that the apply then keeps, and refuses unless that plan has this digest. */
  async requirePlan(expected: string, plan: (driver: Driver) => Promise<Report>): Promise<void> {
    if (this.phase !== 'apply') return;
    const { digest } = await plan(new Driver('review', this.events, this.signal));
    if (digest === expected) return;
    throw refusal('plan_changed', `the plan is now ${digest}, and not ${expected}`, {
      hint: 'The files or the servers have changed since it was reviewed. Run "provisioning plan" again.',
    });
  }

  async run<Extra>(graph: Graph<Extra>): Promise<Report & Partial<Extra>> {
    const { phase, events, signal } = this;
    const { units, gate } = graph;
    const isApply = phase === 'apply';
    // Keep one unit per id, so that a unit in several rounds lists its losses only once.
    const losing = new Map(units.filter((unit) => unit.losses).map((unit) => [unit.id, unit]));
    const losses = [...losing.values()].flatMap((unit) => unit.losses ?? []);
    if (isApply && losses.length > 0) await graph.confirm?.(losses);
    if (this.access.lock) await graph.lock?.();
    if (isApply) graph.onStart?.();

    this.upstream.noteUnits(units);
    const steps = await schedule(units, { events, signal, acts: isApply }, async (unit, context) => {
      const outcome = phase === 'check' ? await checkOutcome(unit) : await this.drive(unit, gate, context);
      // An apply shows its batches by their order. The others have to name them.
      if (isApply || unit.batch === undefined) return outcome;
      return { ...outcome, reason: joinReasons(`batch ${unit.batch}`, outcome.reason) };
    });
    if (phase !== 'check' && graph.leftOver && !signal.aborted) {
      const shown = (await graph.leftOver()).filter(({ info }) => info && !info.quiet);
      const apart = shown.map((unit) => Object.assign(unit, NO_WAITS));
      steps.push(
        ...(await schedule(apart, { events, signal, acts: false }, (unit, context) =>
          this.reportLeftOver(unit, context),
        )),
      );
    }

    const report: Report = { phase: phase === 'review' ? 'plan' : phase, steps };
    if (report.phase === 'plan' && graph.name !== undefined) report.digest = this.digest(graph.name, steps);
    return { ...report, ...(isApply ? graph.afterApply?.() : undefined) } as Report & Partial<Extra>;
  }

  /** Takes one unit through: observe, decide, wait for its turn, and then preview or apply. */
  private async drive(unit: Unit, gate: Gate | undefined, context: StepContext): Promise<Outcome> {
    const io = this.ioFor(context, this.access);
    let disruption: Disruption | undefined;
    let isDecided = false;
    const decide = async (): Promise<{ seen: unknown; change: Change }> => {
      isDecided = false;
      const seen = await unit.observe(io);
      const change = unit.decide(seen);
      isDecided = true;
      context.intend(change.action === 'none' ? (unit.intent ?? 'unknown') : change.action);
      this.upstream.noteDecided(unit.id, change);
      disruption = change.isSkipped ? undefined : unit.disrupts?.(change, seen);
      return { seen, change };
    };
    try {
      context.intend(unit.intent ?? 'unknown');
      if (unit.yieldsTo?.length) await yieldTo(unit.yieldsTo, gate, io);
      let { seen, change } = await decide();
      if (disruption && (await gate?.prepare(disruption, io))) {
        // Another operator may have been at work before this run had the members' locks.
        ({ seen, change } = await decide());
        if (disruption) await gate?.prepare(disruption, io);
      }
      if (disruption && (await gate?.enter(disruption, io))) io.lane = undefined;
      if (!change.isSkipped) await unit.vet?.(change, seen, io);

      if (disruption && this.phase !== 'apply') gate?.notePlanned(disruption);
      const outcome =
        this.phase === 'apply'
          ? await this.apply(unit, { change, seen, disruption }, gate, io)
          : await this.preview(unit, change, seen, io);
      const hasChanged = outcome.status === 'changed' || outcome.status === 'planned';
      gate?.ended(unit.id, hasChanged ? 'changed' : 'unchanged', disruption);
      return { library: unit.library, ...outcome };
    } catch (error) {
      gate?.ended(unit.id, isDecided || error instanceof Skip ? 'failed' : 'undecided', disruption);
      throw error;
    }
  }

  /** Drains, writes, and waits until all is back. */
  private async apply(unit: Unit, decision: Decision, gate: Gate | undefined, io: Io): Promise<Outcome> {
    const { change, seen, disruption } = decision;
    const decided = outcomeOf(change, 'changed', unit.describe?.(change, seen));
    if (change.isSkipped) return decided;
    if (unit.prepare) await unit.prepare(change, seen, io);
    try {
      if (disruption && (await gate?.drain(disruption, io))) io.lane = undefined;
      const outcome = { ...decided, ...((await unit.apply(change, seen, io)) ?? {}) };
      if (outcome.status === 'changed') this.upstream.noteChanged(unit.id);
      if (disruption) await gate?.recover(disruption, io);
      return outcome;
    } catch (error) {
      if (io.signal.aborted || error instanceof Skip) throw error;
      const reverted = await unit.revert?.(error, seen, io);
      if (disruption) await gate?.recoverFromFailure(disruption, io);
      throw reverted ?? error;
    }
  }

  private async preview(unit: Unit, decided: Change, seen: unknown, io: Io): Promise<Outcome> {
    const preview = decided.isSkipped ? undefined : await unit.preview?.(decided, seen, io);
    const change = preview?.change ?? decided;
    const outcome = outcomeOf(change, 'planned', joinReasons(unit.describe?.(change, seen), preview?.note));
    if (outcome.status === 'planned') this.upstream.notePending(unit, change);
    const decision = [change, preview?.content];
    if (unit.continues === undefined) this.planned.set(unit.id, decision);
    else this.planned.set(unit.continues, [this.planned.get(unit.continues), decision]);
    return { ...outcome, diff: preview?.diff };
  }

  /** Reports a removal that only --prune would make. The digest covers it just as it would with that flag. */
  private async reportLeftOver(unit: Unit, context: StepContext): Promise<Outcome> {
    const seen = await unit.observe(this.ioFor(context, this.readAccess));
    const change = unit.decide(seen);
    const reason = unit.describe?.(change, seen);
    this.planned.set(unit.id, [change, undefined]);
    if (change.action === 'none') return { ...UNCHANGED, reason };
    return {
      action: change.action,
      status: 'skipped',
      reason: joinReasons(reason, unit.pruneHint ?? '"apply --prune" removes it'),
    };
  }

  private ioFor(context: StepContext, access: Access): Io {
    return {
      access: { progress: context.progress, ...access },
      deadline: (timeoutMs) => (access.waits ? Date.now() + timeoutMs : 0),
      lane: context,
      ...context,
    };
  }

  private digest(name: string, results: StepResult[]): string {
    const entries = results.map(({ id, status }) => fingerprintOf([id, this.planned.get(id) ?? status]));
    return fingerprintOf([name, entries.sort()]).slice(0, 24);
  }
}

/** Waits for these steps, unless the gate lets this one go first. */
async function yieldTo(ids: string[], gate: Gate | undefined, io: Io): Promise<void> {
  const claim: Claim = {
    admits: () => ids.every((id) => io.hasEnded(id)) || gate?.urgencyOf(io.id) === 'now',
    awaitsSteps: true,
    get isPreference() {
      return gate?.urgencyOf(io.id) !== undefined;
    },
  };
  await io.hold([claim]);
  const cause = ids.map((id) => io.failureOf(id)).find((id) => id !== undefined);
  if (cause !== undefined) throw new Skip(cause);
}

async function checkOutcome(unit: Unit): Promise<Outcome> {
  const outcome = (await unit.check?.()) ?? { action: unit.intent ?? 'unknown', status: 'planned' };
  return { ...outcome, library: unit.library };
}

function outcomeOf({ action, isSkipped }: Change, status: 'changed' | 'planned', reason: string | undefined): Outcome {
  if (isSkipped) return { action, status: 'skipped', reason };
  return { action, status: action === 'none' ? 'unchanged' : status, reason };
}

export function joinReasons(...reasons: (string | undefined)[]): string | undefined {
  return reasons.filter(Boolean).join('; ') || undefined;
}
