import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Limit } from '../../src/engine/graph/limit.js';
import { orderByNeeds } from '../../src/engine/graph/order.js';
import { runGraph } from '../../src/engine/graph/scheduler.js';

const SEEDED = { seed: 20261225, numRuns: 400 };
const silent = { progress() {}, output() {}, finished() {} };

const stepShape = fc.record({
  needs: fc.array(fc.nat(), { maxLength: 3 }),
  after: fc.array(fc.nat(), { maxLength: 2 }),
  follows: fc.option(fc.nat(), { nil: undefined }),
  limits: fc.uniqueArray(fc.nat(2), { maxLength: 3 }),
  fails: fc.nat(5).map((number) => number === 0),
  handsOff: fc.boolean(),
  preparingTicks: fc.nat(6),
  ticks: fc.nat(6),
});
const graphs = fc.record({
  shapes: fc.array(stepShape, { maxLength: 25 }),
  capacities: fc.array(fc.integer({ min: 1, max: 3 }), { minLength: 3, maxLength: 3 }),
  abortAt: fc.nat(40),
});

/** Runs a random graph, whose edges all point backwards, and notes what each step saw when its work began. */
async function simulate({ shapes, capacities }, abortAt = Infinity) {
  const limits = capacities.map((capacity) => new Limit(capacity));
  const [inUse, peaks] = [capacities.map(() => 0), capacities.map(() => 0)];
  const [ended, began] = [new Set(), new Map()];
  const interruption = new AbortController();
  const steps = shapes.map((shape, index) => {
    const earlier = (numbers) => (index === 0 ? [] : numbers.map((number) => `s${number % index}`));
    const [follows] = earlier(shape.follows === undefined ? [] : [shape.follows]);
    const id = `s${index}`;
    const run = async (context) => {
      if (shape.handsOff) context.handOff(id);
      for (let tick = 0; tick < shape.preparingTicks; tick++) await new Promise(setImmediate);
      // As an install does, which may be ready only after the step that it follows has failed.
      if (context.behind()) await context.caughtUp();
      await context.hold(shape.limits.map((limit) => limits[limit].claim(id)));
      began.set(id, new Set(ended));
      if (began.size === abortAt) interruption.abort();
      for (const limit of shape.limits) peaks[limit] = Math.max(peaks[limit], ++inUse[limit]);
      for (let tick = 0; tick < shape.ticks; tick++) await (tick % 2 ? null : new Promise(setImmediate));
      for (const limit of shape.limits) inUse[limit]--;
      if (shape.fails) throw new Error('failed');
      return { action: 'create', status: 'changed' };
    };
    return { id, needs: earlier(shape.needs), after: earlier(shape.after), follows, fails: shape.fails, run };
  });
  const results = await runGraph(steps.toReversed(), interruption.signal, {
    ...silent,
    finished: ({ id }) => ended.add(id),
  });
  return { steps, began, peaks, results: new Map(results.map((result) => [result.id, result])) };
}

test('no step begins before all that it waits for has ended, and no limit is exceeded', async () => {
  const property = fc.asyncProperty(graphs, async (graph) => {
    const { steps, began, peaks } = await simulate(graph);
    for (const { id, needs, after, follows } of steps.filter((step) => began.has(step.id))) {
      expect([...needs, ...after, ...(follows ? [follows] : [])].filter((other) => !began.get(id).has(other))).toEqual(
        [],
      );
    }
    peaks.forEach((peak, index) => expect(peak).toBeLessThanOrEqual(graph.capacities[index]));
  });
  await fc.assert(property, SEEDED);
});

test('exactly the dependents of a failure are skipped, each naming a failure at its root', async () => {
  const property = fc.asyncProperty(graphs, async (graph) => {
    const { steps, began, results } = await simulate(graph);
    const roots = new Map();
    for (const { id, needs, follows, fails } of steps) {
      const inherited = [...needs, ...(follows ? [follows] : [])].flatMap((need) => roots.get(need));
      roots.set(id, inherited.length > 0 ? inherited : fails ? [id] : []);
      expect(results.get(id).status).toBe(inherited.length > 0 ? 'skipped' : fails ? 'failed' : 'changed');
      expect(began.has(id)).toBe(inherited.length === 0);
      if (inherited.length > 0) expect(inherited).toContain(results.get(id).cause);
    }
  });
  await fc.assert(property, SEEDED);
});

test('every graph ends when it is interrupted, with a result for each step', async () => {
  const property = fc.asyncProperty(graphs, async (graph) => {
    const { steps, began, results } = await simulate(graph, graph.abortAt);
    expect(results.size).toBe(steps.length);
    for (const { id } of steps) expect(results.get(id).status === 'skipped').toBe(!began.has(id));
  });
  await fc.assert(property, SEEDED);
});

test('any edges either give an order that respects them, or a real cycle', () => {
  const property = fc.property(
    fc.array(fc.array(fc.nat(7), { maxLength: 2 }), { minLength: 8, maxLength: 8 }),
    (needs) => {
      const ordering = orderByNeeds(needs.keys(), (item) => needs[item]);
      if ('cycle' in ordering) {
        expect(ordering.cycle[0]).toBe(ordering.cycle.at(-1));
        ordering.cycle.slice(1).forEach((item, index) => expect(needs[ordering.cycle[index]]).toContain(item));
      } else {
        expect(ordering.order.toSorted()).toEqual([...needs.keys()]);
        ordering.order.forEach((item, index) =>
          expect(ordering.order.slice(0, index)).toEqual(expect.arrayContaining(needs[item])),
        );
      }
    },
  );
  fc.assert(property, SEEDED);
});

test('a claim that nothing can free is refused, rather than waited for', async () => {
  const never = { admits: () => false, take() {}, release() {}, refusal: () => new Error('full') };
  const steps = [
    { id: 'a', run: (context) => context.hold([never]) },
    { id: 'b', needs: ['a'], run: () => expect.unreachable() },
  ];
  const results = await runGraph(steps, new AbortController().signal, silent);
  expect(results.map(({ status, reason }) => [status, reason])).toEqual([
    ['failed', 'full'],
    ['skipped', 'a failed'],
  ]);
});

test('a preference that nothing can meet is given up before any step is refused', async () => {
  let isDone = false;
  const claim = (admits, more) => ({ admits, take() {}, release() {}, ...more });
  const changed = { action: 'create', status: 'changed' };
  const steps = [
    { id: 'a', run: (context) => context.hold([claim(() => isDone)]).then(() => changed) },
    {
      id: 'b',
      run: (context) =>
        context.hold([claim(() => false, { isPreference: true })]).then(() => ((isDone = true), changed)),
    },
  ];
  const results = await runGraph(steps, new AbortController().signal, silent);
  expect(results.map(({ status }) => status)).toEqual(['changed', 'changed']);
});

test('a chain of 50,000 steps needs no deep stack', async () => {
  const steps = Array.from({ length: 50_000 }, (_, index) => ({
    id: `${index}`,
    needs: [`${index - 1}`],
    run: () => Promise.reject(new Error('no')),
  }));
  const results = await runGraph(steps.reverse(), new AbortController().signal, silent);
  expect(results[0]).toMatchObject({ id: '49999', status: 'skipped', cause: '0' });
});
