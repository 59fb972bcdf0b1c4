// Hands units to the scheduler as steps, and tells the event stream how they get on.
import type { EventStream } from './events/stream.js';
import { runGraph } from './graph/scheduler.js';
import { Skip, type Outcome, type Step, type StepContext, type StepResult } from './graph/step.js';
import { groupBy } from '../base/group.js';
import { UNCHANGED } from './simple-units.js';
import type { Links, Unit } from './unit.js';

interface ScheduleOptions {
  events: EventStream;
  signal: AbortSignal;
  /** False if nothing is changed. */
  acts: boolean;
}

// Rounds may use an id again, so the scheduler knows each unit by its round and its id.
const keyOf = (round: number | undefined, id: string): string => (round === undefined ? id : `${round}#${id}`);
const idOf = (key: string): string => key.replace(/^\d+#/, '');

type Run = (unit: Unit, context: StepContext) => Promise<Outcome>;

/** Runs each unit as soon as its needs are met. Returns the masked results of those that are shown, one for each id. */
export async function schedule(units: Unit[], options: ScheduleOptions, run: Run): Promise<StepResult[]> {
  const { events, acts } = options;
  events.beginGraph(
    units.map(({ id, info, continues }) => ({ id: continues ?? id, info })),
    acts,
  );
  try {
    return await runUnits(units, options, run);
  } finally {
    events.endGraph();
  }
}

async function runUnits(units: Unit[], options: ScheduleOptions, run: Run): Promise<StepResult[]> {
  const { events, signal } = options;
  const byKey = new Map(units.map((unit) => [keyOf(unit.round, unit.id), unit]));
  const results = new Map<string, StepResult>();
  const resultsOfParts = new Map<Unit, StepResult[]>();
  const shownId = (key: string): string => byKey.get(key)?.continues ?? idOf(key);
  const finish = (result: StepResult): void => {
    const unit = byKey.get(result.id);
    if (!unit) return;
    const first = unit.continues === undefined ? undefined : results.get(unit.continues);
    const isUpdate = result.action === 'update' && result.status !== 'skipped';
    // A second pass has nothing to add where the first did not get through.
    const isRepeat = first?.status === 'failed' || first?.cause !== undefined;
    const info = unit.info && { ...unit.info, quiet: isRepeat || (unit.info.quiet && !isUpdate) };
    const masked = events.finish({ ...withPlainIds(result, unit), id: shownId(result.id), info, batch: unit.batch });
    if (!info || (info.quiet && result.status !== 'failed')) return;
    results.set(unit.continues ?? result.id, first ? joinResults(first, masked) : masked);
  };
  const runWithParts: Run = async (unit, context) => {
    const outcome = await run(unit, context);
    if (!unit.parts) return outcome;
    const own = await runUnits(unit.parts(), options, run);
    resultsOfParts.set(unit, own);
    const failed = own.find(({ status }) => status === 'failed');
    if (failed) throw new Skip(failed.id);
    signal.throwIfAborted();
    return outcome;
  };
  const steps = [...units.map((unit) => stepOf(unit, (context) => runWithParts(unit, context))), ...roundEnds(units)];
  await runGraph(steps, signal, {
    progress: ({ id }, message) => events.progress(shownId(id), message),
    output: ({ id }, bytes) => events.output(shownId(id), bytes),
    finished: finish,
  });
  return onePerId([...byKey].flatMap(([key, unit]) => [results.get(key) ?? [], resultsOfParts.get(unit) ?? []].flat()));
}

function stepOf(unit: Links, run: Step['run']): Step {
  const { id, info, needs, after, yieldsTo, follows, milestones, round } = unit;
  if (round === undefined) return { id, info, needs, after, yieldsTo, follows, milestones, run };
  const key = (other: string): string => keyOf(round, other);
  return {
    id: key(id),
    info,
    needs: [keyOf(round - 1, 'end'), ...(needs ?? []).map(key)],
    after: after?.map(key),
    yieldsTo: yieldsTo?.map(key),
    follows: follows && key(follows),
    milestones: milestones?.map(key),
    run: (context) =>
      run({
        ...context,
        id,
        reach: (milestone) => context.reach(key(milestone)),
        hasEnded: (other) => context.hasEnded(key(other)),
        failureOf: (other) => context.failureOf(key(other)),
      }),
  };
}

function roundEnds(units: Links[]): Step[] {
  const inRounds = units.filter(({ round }) => round !== undefined);
  return [...groupBy(inRounds, ({ round }) => round)].map(([round, own]) => ({
    id: keyOf(round, 'end'),
    needs: own.map(({ id }) => keyOf(round, id)),
    run: () => UNCHANGED,
  }));
}

function withPlainIds(result: StepResult, unit: Links): StepResult {
  if (unit.round === undefined) return result;
  const plain = {
    ...result,
    id: unit.id,
    action: result.action === 'unknown' ? (unit.intent ?? 'unknown') : result.action,
  };
  if (result.cause === undefined) return plain;
  const cause = idOf(result.cause);
  return { ...plain, cause, reason: new Skip(cause).message };
}

/** One result for a unit and the one that continues it. */
function joinResults(first: StepResult, second: StepResult): StepResult {
  if (first.status === 'unchanged' || second.status === 'failed') return { ...second, batch: first.batch };
  const addsToPlan = first.status === 'planned' && second.status === 'planned' && first.action !== 'create';
  return addsToPlan && second.action === 'update' ? { ...second, batch: first.batch } : first;
}

/** A unit that is in several rounds is listed once, in the last round that did something with it. */
function onePerId(results: StepResult[]): StepResult[] {
  const kept = new Map<string, StepResult>();
  for (const result of results) {
    const didSomething = result.status !== 'unchanged' && result.cause === undefined;
    if (didSomething) kept.delete(result.id);
    if (!kept.has(result.id)) kept.set(result.id, result);
  }
  return [...kept.values()];
}
