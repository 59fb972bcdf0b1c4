import { expect, test } from 'vitest';
import { waitUntil } from '../support/infra.js';
import { progressOf, tracedInfra } from './support.js';

test('a run says what was not rolled back, and why', async () => {
  const infra = tracedInfra();
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      plain: { local: 'true' },
      undone: { needs: ['plain'], local: 'true', rollback: { local: 'true' } },
      stuck: { needs: ['undone'], local: 'true', rollback: { local: 'false' } },
      deploy: { needs: ['stuck'], local: 'false', rollback: { local: infra.note('undo deploy') } },
      never: {
        needs: ['deploy'],
        local: 'true',
        rollback: { local: infra.note('undo never') },
        rollback_if_failed: true,
      },
    },
  });
  const { stdout } = await infra.run('workflow run w');
  expect(stdout.split('NOT rolled back')[1].match(/^ {2}.*/gm)).toEqual([
    '  workflow/w/plain   it finished, and has no rollback',
    '  workflow/w/stuck   its rollback failed',
    '  workflow/w/deploy  it failed, and its rollback runs then only with "rollback_if_failed: true"',
  ]);
  expect(infra.trace()).toEqual([]);
});

test.each([
  [false, ['undo a'], [expect.stringMatching(/^on b it failed/)]],
  [true, ['undo a', 'undo b'], []],
])(
  'with rollback_if_failed: %s, a script that failed on one server is undone as asked',
  async (asks, trace, reasons) => {
    const infra = tracedInfra(['a', 'b', 'c']);
    const rollback = { script: infra.note('undo $PROVISIONING_HOSTNAME') };
    const deploy = { batch: 1, script: '[ "$PROVISIONING_HOSTNAME" = a ]', rollback, rollback_if_failed: asks };
    infra.workflow('w', { on_failure: 'rollback', operations: { deploy } });
    await infra.ok('server create');
    const result = await infra.json('workflow run w');
    expect([result.status, infra.trace().sort()]).toEqual(['rolled_back', trace]);
    expect(result.not_rolled_back.map(({ reason }) => reason)).toEqual(reasons);
  },
);

test.each([
  ['rollback', 'rolled_back', ['undo first']],
  ['stop', 'failed', []],
])("with on_failure: %s, a failed operation's own rollback survives a kill", async (onFailure, status, more) => {
  const infra = tracedInfra();
  const held = `${infra.note('undo began')}; ${infra.waitFor('go')}; ${infra.note('undo ended')}`;
  infra.workflow('w', {
    on_failure: onFailure,
    operations: {
      first: { local: 'true', rollback: { local: infra.note('undo first') } },
      deploy: {
        needs: ['first'],
        local: `${infra.note('deploy')}; test -e fixed`,
        rollback: { local: held },
        rollback_if_failed: true,
      },
    },
  });
  const killed = infra.run('workflow run w');
  await waitUntil(() => infra.trace().includes('undo began'));
  killed.kill('SIGKILL');
  await killed;

  const resumed = infra.run('workflow resume --json');
  const progress = progressOf(resumed);
  await waitUntil(() => progress().includes('still runs as process'));
  infra.write({ go: '', fixed: '' });
  expect(JSON.parse((await resumed).stdout)).toMatchObject({ status, errors: [{ step: 'workflow/w/deploy' }] });
  expect(infra.trace()).toEqual(['deploy', 'undo began', 'undo ended', ...more]);
  expect((await infra.ok('workflow resume')).statuses['workflow/w/deploy']).toBe('changed');
});
