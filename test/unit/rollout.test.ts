import { describe, expect, test } from 'vitest';
import { whyUnavailable } from '../../src/clusters/availability.js';
import { Budget } from '../../src/rollout/budget.js';
import { limitsOf, shareOf } from '../../src/rollout/rules.js';
import { capacityOf } from '../../src/rollout/shares.js';

describe('what a disruption counts against', () => {
  const proxy = { kind: 'taskserv', name: 'proxy', entry: { max_unavailable: 1 } };
  const tools = { kind: 'taskserv', name: 'tools', entry: {} };
  const etcd = { kind: 'cluster', name: 'etcd', entry: {} };
  const server = { hostname: 'a', installs: [proxy, tools, etcd] };
  const hosted = [
    { name: 'etcd', hasRoster: true },
    { name: 'web', hasRoster: false },
  ];

  test.each([
    ['a script', { type: 'work' }, undefined, []],
    ["a taskserv's update", { type: 'install', install: tools, isUpdate: true }, undefined, ['etcd', 'web']],
    [
      'the update of one with a limit',
      { type: 'install', install: proxy, isUpdate: true },
      undefined,
      ['etcd', 'web', 'proxy'],
    ],
    ['its first install', { type: 'install', install: proxy, isUpdate: false }, undefined, ['etcd', 'web']],
    ['joining a cluster', { type: 'install', install: etcd, admission: {} }, undefined, ['web']],
    ['a restart', { type: 'restart' }, undefined, ['etcd', 'web', 'proxy']],
    ['a restart with the flag', { type: 'restart' }, 2, ['etcd', 'web', 'proxy', 'tools', 'all servers']],
    ['a stop', { type: 'stop', whole: [] }, undefined, []],
    ['a stop with the flag', { type: 'stop', whole: ['web'] }, 1, ['etcd', 'all servers']],
    ['an uninstall', { type: 'uninstall', leaving: ['etcd'] }, undefined, ['web']],
    ['a replacement', { type: 'replace' }, undefined, ['web']],
    ['a deletion with the flag', { type: 'delete' }, 1, ['all servers']],
  ])('%s', (_name, disruption, flag, expected) => {
    const { clusters, taskservs, isPaced } = limitsOf({ ...disruption, server }, hosted, flag);
    expect([...clusters, ...taskservs.map(({ name }) => name), ...(isPaced ? ['all servers'] : [])]).toEqual(expected);
  });

  test('the flag wins over the settings, and those over the manifest', () => {
    const install = (entry) => ({ entry, package: { manifest: { max_unavailable: 1 } } });
    const own = install({ max_unavailable: 2 });
    expect([shareOf(own, 3), shareOf(own), shareOf(install({}))]).toEqual([3, 2, 1]);
  });

  test('a percentage is rounded down, but never to nobody', () => {
    expect(['10%', '50%', '100%', 2].map((share) => capacityOf(share, 5))).toEqual([1, 2, 5, 2]);
  });
});

describe('a budget', () => {
  function budgetWith(down = {}) {
    const budget = new Budget('the cluster ring');
    for (const [hostname, why] of Object.entries(down)) budget.markDown(hostname, why);
    return { budget, change: (hostname, capacity = 1) => budget.change(`step/${hostname}`, hostname, capacity) };
  }

  test('admits as many changes as it allows, and the next once one has ended', () => {
    const { change } = budgetWith();
    const [a, b, c] = ['a', 'b', 'c'].map((hostname) => change(hostname, 2));
    a.take();
    expect(b.admits()).toBe(true);
    b.take();
    expect(c.admits()).toBe(false);
    a.release(true);
    expect(c.admits()).toBe(true);
  });

  test('lets a member that is down be repaired, and holds back the others with the reason', () => {
    const { change } = budgetWith({ c: 'is unhealthy' });
    expect([change('c').admits(), change('a').admits(), change('a', 2).admits()]).toEqual([true, false, true]);
    expect(change('a').refusal().message).toBe('the cluster ring allows 1 unavailable, and c is unhealthy');
  });

  test('turns every change away after one has failed', () => {
    const { change } = budgetWith();
    const first = change('a', 3);
    first.take();
    first.release(false);
    expect(() => change('b', 3).admits()).toThrow('step/a failed');
  });

  test('changes the membership only while nothing else changes', () => {
    const { budget, change } = budgetWith();
    const [update, admission] = [change('a', 3), budget.admission('step/d', true, () => true)];
    update.take();
    expect([admission.admits(), budget.eviction('evict/b', 'b', 3).admits()]).toEqual([false, false]);
    update.release(true);
    expect(admission.admits()).toBe(true);
    admission.take();
    expect(change('b', 3).admits()).toBe(false);
  });

  test('evicts a dead member, and no healthy one beside it', () => {
    const { budget } = budgetWith({ c: 'is gone' });
    expect(['c', 'a'].map((hostname) => budget.eviction('evict', hostname, 1).admits())).toEqual([true, false]);
  });

  test('counts a newcomer as unavailable, except for the steps that it waits for', () => {
    const { budget, change } = budgetWith();
    budget.awaited.set('d', new Set(['step/a']));
    expect([change('a').admits(), change('b').admits()]).toEqual([true, false]);
    expect(change('b').refusal().message).toContain('d has not joined');
  });
});

test.each([
  [{}, undefined],
  [{ isInRoster: false, isReached: false }, undefined],
  [{ inMaintenance: true }, 'is in maintenance'],
  [{ isReached: false }, 'cannot be reached'],
  [{ isReached: false, isInRoster: undefined, shouldBeHealthy: false }, undefined],
  [{ isMember: false, state: undefined }, 'is gone'],
  [{ isMember: false, state: 'started' }, 'has not finished joining'],
  [{ state: 'started' }, 'has an unfinished change'],
])('a member with %o is unavailable for: %s', (facts, why) => {
  const member = {
    isInRoster: true,
    inMaintenance: false,
    isReached: true,
    shouldBeHealthy: true,
    isMember: true,
    state: 'done',
  };
  expect(whyUnavailable({ ...member, ...facts })).toBe(why);
});
