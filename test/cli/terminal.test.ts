import { expect, test } from 'vitest';
import { launcher } from '../support/command.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { openTerminal } from '../support/terminal.js';

const asOperator = (infra, env = '') =>
  `env -i PATH="$PATH" TERM=xterm-256color HOME='${infra.home}' ${env} '${process.execPath}' '${launcher}'`;

const inTerminal = (infra, command, env = '') =>
  openTerminal(infra, `${asOperator(infra, env)} ${command}; echo "exit $?"; read _`);

const withScript = (script) =>
  testInfra({
    'settings.yaml': {
      name: 'seen',
      defaults_servers: { clusters: ['site'] },
      servers: [{ hostname: 'web-1' }, { hostname: 'web-2' }],
    },
    'library/clusters/site/default/install.sh': script,
  });

describeWith(['tmux'], 'in a terminal', () => {
  test('progress is live, and gives way to a report that fits', async () => {
    const infra = withScript(
      'echo "at work"; until [ -e "$HOME/../../web-1/home/go" ]; do sleep 0.1; done; [ "$PROVISIONING_HOSTNAME" = web-1 ]',
    );
    const terminal = await inTerminal(infra, 'apply');
    await terminal.shows('cluster/site/web-2: at work');
    infra.write({ '.provisioning/local/web-1/home/go': '' });
    await terminal.shows('exit 1');
    const lines = (await terminal.screen()).split('\n').map((line) => line.trimEnd());
    expect(lines.slice(0, 2)).toEqual(['cluster/site/web-2 failed: install.sh exited with 1', '  │ at work']);
    expect(lines.filter((line) => line.length > 80)).toEqual([]);
    expect(await terminal.screen('-e')).toContain('\x1b[31m');
  });

  test('unchanged steps are only counted, and unchanged servers are not listed, unless it is asked for', async () => {
    const infra = withScript('true');
    await infra.ok('server create');
    await infra.ok('cluster install --server web-1');
    const commands = ['plan', 'plan --verbose', 'plan | cat', 'apply'];
    const terminal = await inTerminal(infra, commands.join(`; echo ====; ${asOperator(infra)} `));
    await terminal.shows('exit 0');
    const [plan, verbose, piped, apply] = (await terminal.screen()).split('====').map((text) => text.trim());
    expect(plan).toMatch(/^\+ cluster\/site\/web-2 .*\n· 3 unchanged steps, which --verbose lists/);
    for (const whole of [verbose, piped]) expect(whole.match(/^· \S+ +unchanged/gm)).toHaveLength(3);
    expect(apply).toMatch(/^✔ cluster\/site\/web-2 .*\n· 3 unchanged steps.*\s+1 changed, 3 unchanged/);
  });

  test('NO_COLOR is honoured', async () => {
    const terminal = await inTerminal(withScript('exit 1'), 'apply', 'NO_COLOR=1');
    await terminal.shows('exit 1');
    expect(await terminal.screen('-e')).not.toContain('\x1b[');
  });

  test.each([
    ['n', 'exit 2', 'running'],
    ['y', 'exit 0', 'missing'],
  ])('a deletion names the infra and its losses, and heeds the answer %s', async (answer, status, state) => {
    const infra = withScript('true');
    await infra.ok('server create web-1');
    const terminal = await inTerminal(infra, 'destroy');
    await terminal.shows('Go on?');
    expect(await terminal.screen()).toMatch(
      /^This would make 1 removal in the infra seen: *\n {2}- delete the server web-1/,
    );
    await terminal.type(answer);
    await terminal.shows(status);
    expect((await infra.ok('server list')).items[0].state).toBe(state);
  });
});
