import { expect, test } from 'vitest';
import { Driver } from '../../src/engine/driver.js';
import { EventStream } from '../../src/engine/events/stream.js';

const WISHES = { check: { offline: true }, plan: { readOnly: true }, apply: {} };
const run = (phase, graph) => Driver.for(WISHES[phase], new EventStream(), new AbortController().signal).run(graph);

/** A unit that notes each call in `calls`. */
function unitOf(id, calls = [], more = {}) {
  const noting =
    (name, value = undefined) =>
    () => {
      calls.push(`${name} ${id}`);
      return value;
    };
  return {
    id,
    info: { kind: 'thing', name: id },
    observe: noting('observe'),
    decide: noting('decide', { action: 'update' }),
    apply: noting('apply'),
    ...more,
  };
}

test.each([
  ['check', [], 'planned'],
  ['plan', ['observe a', 'decide a'], 'planned'],
  ['apply', ['confirm', 'lock', 'observe a', 'decide a', 'apply a'], 'changed'],
])('%s takes a unit just so far', async (phase, expected, status) => {
  const calls = [];
  const { steps } = await run(phase, {
    units: [unitOf('a', calls, { losses: [{ text: 'all of it' }] })],
    confirm: async () => calls.push('confirm'),
    lock: async () => calls.push('lock'),
  });
  expect([calls, steps[0].status]).toEqual([expected, status]);
});

test('a disruption waits for the gate in a plan too, and a unit looks again once it has the locks', async () => {
  const callsIn = async (phase) => {
    const calls = [];
    const gate = {
      prepare: async () => calls.push('prepare') === 3,
      enter: async () => calls.push('enter'),
      notePlanned: () => calls.push('notePlanned'),
      drain: async () => calls.push('drain'),
      recover: async () => calls.push('recover'),
      ended: (_id, how) => calls.push(how),
    };
    await run(phase, { gate, units: [unitOf('a', calls, { disrupts: () => ({ type: 'restart' }) })] });
    return calls;
  };
  const untilItsTurn = ['observe a', 'decide a', 'prepare', 'observe a', 'decide a', 'prepare', 'enter'];
  expect(await callsIn('plan')).toEqual([...untilItsTurn, 'notePlanned', 'changed']);
  expect(await callsIn('apply')).toEqual([...untilItsTurn, 'drain', 'apply a', 'recover', 'changed']);
});

test('the review for --expect-plan tells the gate all that the plan did', async () => {
  const graph = () => {
    let planned = 0;
    const gate = { prepare: () => false, enter: () => false, ended() {}, notePlanned: () => planned++ };
    const disrupts = () => ({ type: 'restart' });
    const second = { needs: ['a'], decide: () => ({ action: planned ? 'update' : 'none' }) };
    return { name: 'shop', gate, units: [unitOf('a', [], { disrupts }), unitOf('b', [], second)] };
  };
  const { digest } = await run('plan', graph());
  const driver = Driver.for(WISHES.apply, new EventStream(), new AbortController().signal);
  await expect(driver.requirePlan(digest, (review) => review.run(graph()))).resolves.toBeUndefined();
});

test('the digest follows the decisions, and neither their wording nor their order', async () => {
  const digestOf = async (...units) => (await run('plan', { name: 'shop', units })).digest;
  const sized = (size, words) => unitOf('a', [], { decide: () => ({ action: 'update', size }), describe: () => words });
  const digest = await digestOf(sized(1, 'grows'), unitOf('b'));
  expect(await digestOf(unitOf('b'), sized(1, 'gets larger'))).toBe(digest);
  expect(await digestOf(sized(2, 'grows'), unitOf('b'))).not.toBe(digest);
});

test('what is left over is reported and never applied', async () => {
  const calls = [];
  const leftOver = async () => [unitOf('old', calls, { decide: () => ({ action: 'delete' }) })];
  const { steps } = await run('apply', { units: [], leftOver });
  expect([calls, steps]).toMatchObject([['observe old'], [{ action: 'delete', status: 'skipped' }]]);
});

test('a round starts only once the one before has succeeded', async () => {
  const calls = [];
  const failing = { round: 2, apply: () => Promise.reject(new Error('broken')) };
  const units = [unitOf('c', calls, { round: 3 }), unitOf('b', calls, failing), unitOf('a', calls, { round: 1 })];
  const { steps } = await run('apply', { units });
  expect(calls).toEqual(['observe a', 'decide a', 'apply a', 'observe b', 'decide b']);
  expect(Object.fromEntries(steps.map(({ id, status }) => [id, status]))).toEqual({
    a: 'changed',
    b: 'failed',
    c: 'skipped',
  });
});

test('the operator hears the loss of each unit once, also where two read alike', async () => {
  const losing = (id, round) => unitOf(id, [], { round, losses: [{ text: 'delete the server web' }] });
  let asked;
  const confirm = async (losses) => void (asked = losses);
  await run('apply', { units: [losing('web', 1), losing('web@old', 1), losing('web', 2)], confirm });
  expect(asked).toHaveLength(2);
});
