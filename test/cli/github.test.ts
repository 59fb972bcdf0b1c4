import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readIfThere, testInfra } from '../support/infra.js';

function onGitHub(files) {
  const infra = testInfra(files, { name: 'a,b' });
  const file = join(infra.home, 'summary.md');
  const env = {
    CI: 'true',
    GITHUB_ACTIONS: 'true',
    GITHUB_WORKSPACE: dirname(infra.folder),
    GITHUB_STEP_SUMMARY: file,
  };
  return { infra, run: (args) => infra.run(args, { env }), summary: () => readIfThere(file) };
}

/** What the runner would take for a command: it trims a line's start, and finds the old form anywhere. */
const commandsIn = (text) => text.split(/[\r\n]/).filter((line) => /^\s*::|##\[/.test(line));

test('a mistake becomes an annotation on its line', async () => {
  const { run } = onGitHub({ 'settings.yaml': 'name: shop\nservers:\n  - hostname: a\n    taskserv: [os]\n' });
  const { exitCode, all, stdout } = await run('apply --check --json');
  expect(exitCode).toBe(2);
  expect(commandsIn(all)).toEqual([
    expect.stringMatching(/^::error file=a%2Cb\/settings\.yaml,line=4,col=5,title=\w+::.*"taskserv".*%0A.*taskservs/),
  ]);
  expect(JSON.parse(stdout).ok).toBe(false);
});

test('the plan goes to the job summary', async () => {
  const { infra, run, summary } = onGitHub({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
    'library/taskservs/app/default/install.sh': 'true\n',
  });
  await infra.ok('apply');
  expect(summary()).toBeUndefined();
  infra.write({ 'library/taskservs/app/default/install.sh': 'true\n# ```\n' });
  const { stdout } = await run('plan --diff');
  expect(stdout).toContain('+# ```');
  expect(summary()).toBe(`### provisioning plan\n\n\`\`\`\`diff\n${stdout}\n\`\`\`\`\n\n`);
});

test('text from a server or a file gives no command, and cannot leave the summary’s code block', async () => {
  const hostile = [
    '::error::one',
    '  ::stop-commands::x',
    'a\r::add-mask::two',
    'b ##[error]three',
    '```',
    '`'.repeat(300),
    '<img src=x>',
  ].join('\n');
  const { run, summary } = onGitHub({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', labels: { note: hostile }, taskservs: ['app'] }] },
    'library/taskservs/app/default/said.txt': `${hostile}\n`,
    'library/taskservs/app/default/install.sh': 'cat said.txt; cp said.txt ~; exit 1',
  });
  expect(commandsIn((await run('apply')).all)).toEqual([
    expect.stringMatching(/^::error [^:]*title=taskserv\/app\/a::install\.sh exited with 1%0A/),
  ]);
  expect(summary()).toContain('<img src=x>');
  expect(summary().match(/^.*```.*$/gm)).toEqual(['```diff', '```']);

  for (const command of ['logs', 'logs --remote', 'server list', 'server list --json', 'server list --format ansible'])
    expect(commandsIn((await run(command)).all), command).toEqual([]);
  const executed = await run('server exec -- cat said.txt');
  expect([executed.stdout.includes('one'), commandsIn(executed.all)]).toEqual([true, []]);
});
