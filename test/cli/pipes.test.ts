import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const withScript = (script) =>
  testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
    'library/taskservs/app/default/install.sh': script,
  });

test('a closed pipe is quiet, and the work is finished', async () => {
  const infra = withScript('seq 1000; touch ~/done');
  const applying = infra.run('apply --verbose', { all: false });
  for (const stream of [applying.stdout, applying.stderr]) stream.destroy();
  expect((await applying).exitCode).toBe(0);
  expect(infra.readOn('a', 'done')).toBe('');

  for (const command of ['--help', 'plan', 'server list --json', 'logs', 'graph', 'server ssh a -- seq 100000']) {
    const running = infra.run(command, { all: false });
    running.stdout.destroy();
    expect((await running).stderr, command).toBe('');
  }
});

test('nothing waits on a standard input that stays open', async () => {
  const infra = withScript('cat; ! read -r answer');
  const run = (command) => infra.json(command, { stdin: 'pipe' });
  expect((await run('apply')).exitCode).toBe(0);
  expect((await run('server exec -- cat')).exitCode).toBe(0);
  expect(await run('destroy')).toMatchObject({ exitCode: 2, errors: [{ code: 'needs_confirmation' }] });
});
