import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readIfThere, testInfra, waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { isAlive, taskservFiles } from '../remote/support.js';

const SETTINGS = { 'settings.yaml': { name: 'shop', servers: [{ hostname: 'a' }] } };
const withPackage = (files) => testInfra({ ...SETTINGS, ...taskservFiles({ app: files }) });
const resultsOf = ({ items }) =>
  Object.fromEntries(items.map(({ stage, result, reason }) => [stage, reason ? `${result}: ${reason}` : result]));
const leftOver = ({ home }) => readdirSync(join(home, '.cache/provisioning/tests'));
const WATCH = 'echo ~/conf >>"$PROVISIONING_WATCH"';

test('what `new` writes passes, and the infra is left alone', async () => {
  const infra = testInfra(SETTINGS);
  await infra.ok('cluster new app');
  const { items } = await infra.ok('cluster test app');
  expect(items.filter(({ result }) => result !== 'passed')).toMatchObject([{ stage: 'backup', result: 'skipped' }]);
  expect(items).toHaveLength(10);
  expect([leftOver(infra), existsSync(join(infra.folder, '.provisioning'))]).toEqual([[], false]);
});

test('each fault is named at its stage, and the later ones still run', async () => {
  const infra = withPackage({
    'install.sh': `echo line >>~/log; [ -e ~/conf ] || echo once >~/conf; ${WATCH}; echo ~/log >>"$PROVISIONING_WATCH"`,
    'uninstall.sh': 'echo the cause; exit 3',
  });
  const report = await infra.json('taskserv test app');
  expect(resultsOf(report)).toMatchObject({
    install: 'passed',
    'second run': expect.stringMatching(/^failed: .*log was edited$/),
    reboot: 'passed',
    repair: expect.stringMatching(/^failed: .*conf was edited$/),
    uninstall: expect.stringMatching(/^failed: .*exited with 3/),
    'clean-up': 'passed',
  });
  expect([report.exitCode, report.errors.at(-1).details, leftOver(infra)]).toEqual([1, ['the cause'], []]);
});

test('a variable needs a default or an example, and a real provider is refused', async () => {
  const infra = withPackage({ 'package.yaml': { vars: { token: { type: 'string' } } }, 'install.sh': 'true' });
  expect((await infra.json('taskserv test app')).errors).toMatchObject([{ code: 'missing_variable', line: 2 }]);
  expect((await infra.json('taskserv test app --provider hetzner')).errors).toMatchObject([{ code: 'usage' }]);
});

test('the servers go after Ctrl-C, and after a kill with the next test', async () => {
  const infra = withPackage({
    'package.yaml': { vars: { file: { type: 'string' } } },
    'install.sh': '[ "$VAR_FILE" != fail ]; echo $$ >"$VAR_FILE"; exec sleep 600',
  });
  async function stoppedWith(signal) {
    const file = join(infra.folder, signal);
    const running = infra.run(`taskserv test app --var file=${file}`);
    await waitUntil(() => readIfThere(file));
    running.kill(signal);
    await running;
    return readIfThere(file);
  }
  expect([isAlive(await stoppedWith('SIGINT')), leftOver(infra)]).toEqual([false, []]);
  const pid = await stoppedWith('SIGKILL');
  expect(resultsOf(await infra.json('taskserv test app --var file=fail')).health).toBe('skipped: install failed');
  expect([isAlive(pid), leftOver(infra)]).toEqual([false, []]);
});

describeWith(['restic'], 'with backup scripts', () => {
  test('a restore that breaks the package fails its stage', async () => {
    const infra = withPackage({
      'package.yaml': {
        vars: { word: { type: 'string', examples: ['kept'] } },
        health: [{ command: 'grep -qx "$VAR_WORD" ~/data', timeout: '1s' }],
        backup: { save: 'save.sh', restore: 'restore.sh' },
      },
      'install.sh': '[ -e ~/data ] || echo "$VAR_WORD" >~/data',
      'save.sh': 'cp ~/data "$PROVISIONING_BACKUP"',
      'restore.sh': 'head -c 2 "$PROVISIONING_BACKUP/data" >~/data',
    });
    expect(resultsOf(await infra.json('taskserv test app')).backup).toMatch(/^failed: .*grep -qx/);
  });
});
