import { expect, test } from 'vitest';
import { whyUnhealthy } from '../../src/backups/health.js';
import { chooseSnapshot } from '../../src/backups/snapshots.js';
import { parseTime } from '../../src/base/text/duration.js';

const snapshot = (id, at, server, more) => ({
  id,
  at,
  server,
  infra: 'shop',
  kind: 'taskserv',
  name: 'db',
  type: 'regular',
  isShared: false,
  ...more,
});
const ALL = [
  snapshot('old-a', 10, 'a'),
  snapshot('new-a', 20, 'a'),
  snapshot('shared', 25, 'c', { isShared: true }),
  snapshot('only-b', 30, 'b'),
  snapshot('empty-a', 40, 'a', { type: 'unconfirmed' }),
  snapshot('undo-a', 50, 'a', { type: 'before-restore' }),
  snapshot('staging', 60, 'a', { infra: 'staging' }),
];
const choose = (wanted) =>
  chooseSnapshot(ALL, { infra: 'shop', kind: 'taskserv', name: 'db', hostname: 'a', taken: [], ...wanted })?.id;

test.each([
  [{}, 'new-a'],
  [{ before: 20 }, 'old-a'],
  [{ id: 'undo-a' }, 'undo-a'],
  [{ hostname: undefined }, 'shared'],
  [{ name: 'renamed', formerName: 'db' }, 'new-a'],
  [{ hostname: 'c', taken: ['b', 'c'] }, 'new-a'],
  [{ hostname: 'c', taken: ['a', 'b', 'c'] }, undefined],
  [{ fromHost: 'b' }, 'only-b'],
  [{ infra: 'staging' }, 'staging'],
])('%j restores %s', (wanted, id) => expect(choose(wanted)).toBe(id));

test.each([
  [{ hostname: 'c' }, 'c has saved no db, and a and b have'],
  [{ before: 10 }, 'the oldest snapshot of db is from'],
  [{ id: 'staging' }, 'db of shop has no snapshot staging'],
  [{ fromHost: 'z' }, 'shop/z has saved no db'],
])('%j is refused', (wanted, message) => expect(() => choose(wanted)).toThrow(message));

const state = (good, failedAt = 0) => ({ now: 10_000, maxAge: 7200, good, failedAt, failure: 'no room' });
const awaited = (since, problem = '') => ({ ...state(0), first: { since, problem } });
const NEVER_RUN = 'it has never run. "provisioning backup run" makes the first one now';

test.each([
  [[state(9000)], undefined],
  [[awaited(9000)], undefined],
  [[{ ...awaited(1000), maxAge: 0 }], undefined],
  [[awaited(1000)], NEVER_RUN],
  [[awaited(9000), awaited(1000)], NEVER_RUN],
  [[awaited(1000), state(9000)], undefined],
  [[state(0)], NEVER_RUN],
  [[awaited(9000, 'no answer')], 'no answer'],
  [[awaited(9000), state(0, 9400)], 'failed 10 minutes ago: no room'],
  [[state(0), state(9000)], undefined],
  [[state(0, 8000), state(9000)], undefined],
  [[state(0, 9400), state(9000)], 'failed 10 minutes ago: no room'],
  [[state(1000)], 'the newest is 2 hours old, which is over its max_age of 2 hours'],
])('the backups %j are amiss in this: %s', (states, reason) => expect(whyUnhealthy(states)).toBe(reason));

test.each([
  ['2026-03-02', '2026-03-02T00:00:00.000Z'],
  ['2026-03-02 09:14', '2026-03-02T09:14:00.000Z'],
  ['2026-03-02T09:14:07+01:00', '2026-03-02T08:14:07.000Z'],
  ['2026', undefined],
  ['2026-13-02', undefined],
  ['yesterday', undefined],
])('the time %s is %s', (text, iso) => expect(parseTime(text)).toBe(iso && Date.parse(iso)));
