import { expect, test } from 'vitest';
import { chooseInstance, dataHolders, instancesAmong } from '../../src/clusters/identity.js';

const entryOf = (hostname) => ({ hostname, admission: `admission-${hostname}` });

/** A finished member, whose roster lists these hostnames. */
const member = (hostname, cluster, listed, serial = 1) => ({
  entry: entryOf(hostname),
  record: { state: 'done', cluster },
  roster: { cluster, serial, members: [...listed].map(entryOf) },
});

const split = [member('a', 'old', 'abc'), member('b', 'old', 'abc'), member('c', 'new', 'c', 9)];

test('servers are grouped by identity, the largest cluster first', () => {
  expect(instancesAmong(split).map(dataHolders)).toEqual([['a', 'b'], ['c']]);
});

test('without identities, shared admissions tell, and the newest roster holds', () => {
  const instances = instancesAmong([
    member('a', undefined, 'a'),
    member('b', undefined, 'ab', 2),
    member('c', undefined, 'c'),
  ]);
  expect(instances.map(dataHolders)).toEqual([['b', 'a'], ['c']]);
  expect(instances[0].roster.serial).toBe(2);
});

test('a command works on the cluster that it names or may not move, else on the largest', () => {
  const choose = (bootstrap, movable) =>
    dataHolders(chooseInstance(instancesAmong(split), bootstrap, (hostname) => movable.includes(hostname)));
  expect([choose(undefined, []), choose('c', []), choose(undefined, ['a', 'b'])]).toEqual([['a', 'b'], ['c'], ['c']]);
});
