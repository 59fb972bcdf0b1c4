import { expect, test } from 'vitest';
import { decideInstall, describeCause, followsFromServer } from '../../src/packages/decide.js';

const parts = { files: { 'library/install.sh': 'a' }, vars: { port: '1' }, addresses: 'here', source: 's' };
const identity = {
  digest: 'd1',
  salt: '',
  parts,
  version: '1.2.0',
  profile: 'default',
  role: 'default',
  halves: ['library'],
};
const done = { ...identity, package: 'web', state: 'done', installed: true };

const wanting = (labels, changedParts = {}) => ({
  ...identity,
  digest: 'd2',
  ...labels,
  parts: { ...parts, ...changedParts },
});

function decide(facts) {
  const { action, causes } = decideInstall({ record: done, wanted: identity, packageName: 'web', ...facts });
  return [action, ...causes.map(describeCause)];
}

test.each([
  ['the same digest', {}, ['none']],
  ['no record', { record: undefined }, ['create', 'new']],
  ['a newer version', { wanted: wanting({ version: '1.3.0' }) }, ['update', 'version 1.2.0 → 1.3.0']],
  [
    'a changed and an added variable',
    { wanted: wanting({}, { vars: { port: '2', name: '3' } }) },
    ['update', 'variables port and name changed'],
  ],
  [
    'a changed file',
    { wanted: wanting({}, { files: { 'library/install.sh': 'b' } }) },
    ['update', 'install.sh changed'],
  ],
  ['a new address', { wanted: wanting({}, { addresses: 'there' }) }, ['update', 'its address changed']],
  [
    'a first run that failed',
    { record: { ...done, state: 'started', installed: false } },
    ['create', 'its last run did not finish'],
  ],
  ['an update that failed', { record: { ...done, state: 'started' } }, ['update', 'its last run did not finish']],
  [
    'a removal that failed',
    { record: { ...done, state: 'started', removing: true } },
    ['update', 'its removal did not finish'],
  ],
  ['--force', { isForced: true }, ['update', 'forced']],
  ['damaged outputs', { hasDamagedOutputs: true }, ['update', 'its outputs are damaged']],
  ['a script that still runs', { canTakeOver: true }, ['update', 'reattached to the script of an earlier run']],
  ['a newcomer with an old record', { entry: 'joins' }, ['create', 'joins the cluster']],
])('%s', (_name, facts, expected) => {
  expect(decide(facts)).toEqual(expected);
});

test('a value that is not known yet hides only what depends on it', () => {
  const unknown = { variables: ['port'], files: new Set(), address: false };
  expect(decide({ unknown, wanted: wanting({}, { vars: {} }) })).toEqual(['unknown']);
  expect(decide({ unknown, wanted: wanting({ version: '2.0.0' }, { vars: {} }) })).toEqual([
    'update',
    'version 1.2.0 → 2.0.0',
  ]);
});

test('a downgrade is measured against the version that last finished', () => {
  const wanted = wanting({ version: '1.1.0' });
  expect(() => decide({ wanted })).toThrow('1.2.0 is installed, and the library has the older 1.1.0');
  expect(decide({ wanted, allowsDowngrade: true })[0]).toBe('update');
  expect(decide({ wanted, record: { ...done, state: 'started', previousVersion: '1.1.0' } })[0]).toBe('update');
  expect(decide({ wanted, packageName: 'another' })[0]).toBe('update');
});

test("a change follows from another server only if the package's own files are the same", () => {
  const follows = (changed) =>
    followsFromServer({ record: done, wanted: wanting({}, changed) }, (name) => name === 'port');
  expect(follows({ vars: { port: '2' } })).toBe(true);
  expect(follows({ vars: { port: '2', name: '3' } })).toBe(false);
  expect(follows({ source: 'edited' })).toBe(false);
});
