import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pathWithCommand } from '../support/command.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { openTerminal } from '../support/terminal.js';

const shop = () =>
  testInfra({
    'settings.yaml': {
      name: 'shop',
      servers: [
        { hostname: 'web-1', labels: { tier: 'front', note: '$(touch hit)' }, clusters: ['site'] },
        { hostname: 'db-1', taskservs: ['tools'] },
      ],
    },
    'library/clusters/site/default/install.sh': 'true',
    'library/clusters/site/default/flush.sh': 'true',
    'library/taskservs/tools/default/install.sh': 'true',
    'workflows/release.yaml': { operations: {} },
    'staging/settings.yaml': { name: 'staging', servers: [{ hostname: 'other-1' }] },
  });

const offered = async (infra, line) =>
  (await infra.run(['__complete', ...line.split(' ')])).all.split('\n').filter(Boolean);

test('completion offers commands, flags and the names of the infra', async () => {
  const infra = shop();
  const expected = {
    ser: ['server', 'service'],
    'server re': ['restart', 'replace'],
    'server ssh ': ['web-1', 'db-1'],
    'server ssh web-1 ': [],
    'server ssh web-1 -- ': [],
    '--infra staging server ssh ': ['other-1'],
    '-i "$HOME/../infra/staging" server ssh ': ['other-1'],
    '--v': ['--verbose', '--version'],
    'apply --server w': ['web-1'],
    'apply --mode=library-': ['--mode=library-server'],
    'apply --label ': ['tier=front'],
    'plan --ex': ['--exit-code'],
    'cluster create ': ['site'],
    'cluster run site ': ['flush'],
    'taskserv install ': ['tools'],
    'taskserv show post': ['postgres'],
    'workflow run ': ['release'],
    'class show q': ['quick-start'],
    'server list --format ': ['table', 'ssh-config', 'ansible'],
  };
  for (const [line, words] of Object.entries(expected)) expect(await offered(infra, line), line).toEqual(words);
});

test('completion is silent on broken settings, and runs no provider of the infra', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', providers: { mine: { type: './mine.mjs' } }, servers: [{ hostname: 'a' }] },
    'mine.mjs': "import fs from 'node:fs'; fs.writeFileSync(new URL('hit', import.meta.url), '');",
  });
  expect(await offered(infra, 'server ssh ')).toEqual(['a']);
  expect(existsSync(join(infra.folder, 'hit'))).toBe(false);
  await infra.run('validate');
  expect(existsSync(join(infra.folder, 'hit'))).toBe(true);

  infra.write({ 'settings.yaml': 'servers: [' });
  expect(await offered(infra, 'server ssh ')).toEqual([]);
});

test('help takes a whole command, and a wrong format gets a suggestion', async () => {
  const infra = shop();
  expect(await infra.run('help server create')).toMatchObject({
    exitCode: 0,
    stdout: expect.stringMatching(/^Usage: provisioning server create/),
  });
  expect((await infra.run('server list --format ansibel')).stderr).toContain('Did you mean "ansible"');
});

test('an unknown shell is refused', async () => {
  const { exitCode, stderr } = await shop().run('completion bsah');
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining('"bash"')]);
});

for (const [shell, flags, setUp] of [
  ['bash', '--norc', 'source <(provisioning completion bash)'],
  ['zsh', '-f', 'autoload -U compinit; compinit -u -D; source <(provisioning completion zsh)'],
  ['fish', '--no-config --private', 'provisioning completion fish | source'],
]) {
  describeWith(['tmux', shell], `completion in ${shell}`, () => {
    test('Tab finishes commands, servers, labels and paths', async () => {
      const infra = shop();
      const env = `PATH='${pathWithCommand(infra.home)}' HOME='${infra.home}' TERM=xterm`;
      const terminal = await openTerminal(infra, `env -i ${env} ${shell} ${flags}`);
      await terminal.type(`${setUp}; expr 6000 + 789`);
      await terminal.shows('6789');
      for (const [typed, finished] of [
        ['clu', 'cluster'],
        ['server ssh w', 'server ssh web-1'],
        ['apply --label tier=f', 'apply --label tier=front'],
        ['plan --mode=server-', 'plan --mode=server-library'],
        ['plan --infra sta', 'plan --infra staging/'],
      ]) {
        await terminal.press('C-u', `provisioning ${typed}`, 'Tab');
        await expect.poll(terminal.screen, { timeout: 60_000 }).toContain(`provisioning ${finished}`);
      }
    });
  });
}
