import fc from 'fast-check';
import { expect, test } from 'vitest';
import { budgetOf, splitIntoBatches } from '../../src/operations/batches.js';
import { codes, tracedInfra } from './support.js';

const upTo = (length) => Array.from({ length }, (_, index) => index);

test('sizes are counts or shares of all servers, and the last repeats', () => {
  expect(splitIntoBatches(upTo(20), [1, '10%', '40%']).map(({ length }) => length)).toEqual([1, 2, 8, 8, 1]);
  expect(splitIntoBatches(upTo(3), ['10%'])).toEqual([[0], [1], [2]]);
  expect([undefined, 2, '0%', '19%', '20%'].map((amount) => budgetOf(amount, 5))).toEqual([0, 2, 0, 0, 1]);
});

test('every server is in exactly one batch, in order', () => {
  const size = fc.oneof(
    fc.integer({ min: 1, max: 30 }),
    fc.integer({ min: 1, max: 100 }).map((share) => `${share}%`),
  );
  const property = fc.property(fc.nat(200), fc.array(size, { minLength: 1 }), (total, sizes) => {
    expect(splitIntoBatches(upTo(total), sizes).flat()).toEqual(upTo(total));
  });
  fc.assert(property, { seed: 1 });
});

test('server exec goes in batches, within its budget and behind the health checks', async () => {
  const files = {
    'library/taskservs/app/package.yaml': { health: [{ command: 'test ! -e "$HOME/broken"', timeout: '3s' }] },
    'library/taskservs/app/default/install.sh': 'echo fine >"$HOME/kind"',
  };
  const infra = tracedInfra(['a', 'b', 'c'], { files, server: { taskservs: ['app'] } });
  await infra.ok('apply');
  const exec = (flags, command) => infra.json(['server', 'exec', ...flags.split(' '), '--', command]);

  const grouped = await infra.run(['server', 'exec', '--batch', '1,100%', '--pause', '10ms', '--', 'cat "$HOME/kind"']);
  expect(grouped).toMatchObject({ exitCode: 0, stdout: 'a, b, c:\n  | fine' });

  const canary = await exec('--batch 1,100%', 'exit 3');
  expect(canary.statuses).toEqual({
    'exec/a': 'failed',
    'batch/1': 'failed',
    'exec/b': 'skipped',
    'exec/c': 'skipped',
  });
  expect([canary.exitCode, ...codes(canary)]).toEqual([1, 'command_failed', 'rollout_stopped']);

  const budgeted = await exec('--batch 1 --max-failures 1', 'exit 3');
  expect(budgeted.statuses).toMatchObject({ 'exec/a': 'failed', 'exec/b': 'failed', 'exec/c': 'skipped' });

  const broken = await exec('--batch 1', 'touch "$HOME/broken"');
  expect([broken.exitCode, ...codes(broken)]).toEqual([1, 'rollout_stopped', 'unhealthy']);
  expect(['a', 'b'].map((hostname) => infra.readOn(hostname, 'broken'))).toEqual(['', undefined]);

  const health = infra.note('checked $PROVISIONING_HOSTNAME');
  await infra.ok(['server', 'exec', '--batch', '1', '--skip-health', '--health', health, '--', infra.note('ran')]);
  expect(infra.trace()).toEqual(['ran', 'checked a', 'ran', 'checked b', 'ran', 'checked c']);
});

test.each(['--batch 0', '--batch 1,,2', '--batch 101%', '--pause 1s'])('server exec refuses %s', async (flags) => {
  const result = await tracedInfra(['a']).json(`server exec ${flags} -- true`);
  expect([result.exitCode, ...codes(result)]).toEqual([2, 'usage']);
});
