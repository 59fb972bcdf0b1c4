import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { testSshd, TRANSPORTS, until } from './support.js';

/** Runs `body` in a process and a process group of its own, with `connect()` and `dialer` at hand. */
function program(server, transport, body, { openFiles = 1024 } = {}) {
  const [home, temporary] = [testFolder(), testFolder()];
  const { host, port, user, keyFile, hostKey } = server;
  const target = { name: 'web-1', host, port, user, transport, keyText: readFileSync(keyFile, 'utf8') };
  const contents = `
    import { Dialer } from './src/remote/ssh/dialer.ts';
    const dialer = new Dialer({ warn() {}, mask() {} });
    const hostKeys = { expected: ['${hostKey}'], store: '${home}/known_hosts', acceptHint: () => '' };
    const connect = () => dialer.connect({ ...${JSON.stringify(target)}, hostKeys }, new AbortController().signal);
    ${body}`;
  const outfile = join(home, 'program.mjs');
  buildSync({
    stdin: { contents, resolveDir: repository },
    outfile,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
  });
  symlinkSync(join(repository, 'node_modules'), join(home, 'node_modules'));
  const child = execa('sh', ['-c', `ulimit -n ${openFiles}; exec "$@"`, 'sh', process.execPath, outfile], {
    extendEnv: false,
    env: { PATH: process.env.PATH, HOME: home, TMPDIR: temporary },
    detached: true,
    reject: false,
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (chunk) => (output += chunk));
  return { child, temporary, output: () => output };
}

describeWith(['sshd', 'ssh', 'ps'], 'the process', () => {
  test("ssh outlasts the terminal's Ctrl-C, shows no key, and ends when we are killed", async () => {
    const server = await testSshd();
    const body = `
      const channel = await (await connect()).exec('echo started; cat');
      process.on('SIGINT', () => channel.stdin.write('still there'));
      channel.stdout.pipe(process.stdout);`;
    const { child, temporary, output } = program(server, 'openssh', body);
    const processes = async () =>
      (await execa('ps', ['-eww', '-o', 'args'])).stdout.split('\n').filter((line) => line.includes(temporary));
    await until(() => expect(output()).toContain('started'));
    process.kill(-child.pid, 'SIGINT');
    await until(() => expect(output()).toContain('still there'));

    expect((await processes()).length).toBeGreaterThanOrEqual(2);
    expect((await processes()).join()).not.toContain('PRIVATE KEY');
    expect(readdirSync(join(temporary, readdirSync(temporary)[0])).sort()).toEqual(['control', 'known_hosts']);
    child.kill('SIGKILL');
    await until(async () => expect(await processes()).toEqual([]));
    expect(readdirSync(temporary)).toEqual([]);
  });

  test.each(TRANSPORTS)(
    'with %s, running out of files is transient, and closing lets the process end',
    async (transport) => {
      const body = `
      import { closeSync, openSync } from 'node:fs';
      (await connect()).close();
      const files = [];
      try { for (;;) files.push(openSync('/dev/null')); } catch {}
      const { code, transient, message } = await connect().catch((error) => error);
      files.forEach((file) => closeSync(file));
      (await connect()).close();
      dialer.close();
      console.log(code, transient, message);`;
      const { child } = program(await testSshd(), transport, body, { openFiles: 200 });
      expect(await child).toMatchObject({
        stdout: 'ssh_unreachable true Cannot reach web-1: this process has too many open files',
        stderr: '',
        exitCode: 0,
      });
    },
  );
});
