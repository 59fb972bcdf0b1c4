import { expect, test } from 'vitest';
import { decideServer, needsRestart } from '../../src/servers/decide.js';

const running = { id: 'm1', state: 'running', marks: {} };
const decide = (facts) => decideServer({ machine: running, differences: [], marks: {}, protect: undefined, ...facts });
const difference = (needs) => ({ key: 'plan', from: 'a', to: 'b', needs });

test.each([
  ['a running server', {}, 'none'],
  ['a missing one', { machine: undefined }, 'create'],
  ['one whose creation was cut off', { machine: { ...running, state: 'pending' } }, 'create'],
  ['one that is only booting', { machine: { ...running, state: 'pending', unfinished: false } }, 'update'],
  ['a stopped one', { machine: { ...running, state: 'stopped' } }, 'update'],
  ['server replace', { isReplaced: true }, 'replace'],
])('%s', (_name, facts, action) => {
  expect(decide(facts).action).toBe(action);
});

test('a difference that needs a replacement is reported, and never acted on', () => {
  expect(decide({ differences: [difference('replacement')] })).toMatchObject({
    action: 'none',
    inPlace: [],
    needingReplacement: [{ key: 'plan' }],
  });
});

test('a resize restarts a server only if that is running', () => {
  const differences = [difference('restart')];
  expect(needsRestart(decide({ differences }))).toBe(true);
  expect(needsRestart(decide({ differences, machine: { ...running, state: 'stopped' } }))).toBe(false);
  expect(needsRestart(decide({ differences: [difference('nothing')] }))).toBe(false);
});

test('only `protect: false` lifts a protection', () => {
  const machine = { ...running, marks: { protect: true } };
  expect(decide({ machine }).action).toBe('none');
  expect(decide({ machine, protect: false })).toMatchObject({ action: 'update', marks: { protect: false } });
});
