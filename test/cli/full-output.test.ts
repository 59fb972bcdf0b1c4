import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const FILES = {
  'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: ['app'] }] },
  'library/taskservs/app/default/install.sh': 'seq 1000; touch ~/done',
};

const through = (script) => ({ prefix: ['sh', '-c', script, 'sh'] });

test.skipIf(!existsSync('/dev/full'))(
  'a result that cannot be written is a failure, after the work is done',
  async () => {
    const infra = testInfra(FILES);
    const commands = [
      'plan --exit-code',
      'apply',
      '--help',
      '--version',
      '__complete pl',
      'plan --json',
      'output servers.a.public_ip',
      'logs',
      'server ssh a -- echo hello',
    ];
    for (const command of commands) {
      const { exitCode, stderr } = await infra.run(command, through('exec "$@" >/dev/full'));
      expect(exitCode, command).toBe(1);
      expect(stderr, command).toMatch(/^error: cannot write to standard output: .*no space left/m);
    }
    expect(infra.readOn('a', 'done')).toBe('');

    const silent = await infra.run('server ssh a -- true', through('exec "$@" >/dev/full'));
    expect([silent.exitCode, silent.stderr]).toEqual([0, '']);
    expect((await infra.run('nonsense --json', through('exec "$@" >/dev/full'))).exitCode).toBe(2);
  },
);

test('a file that takes only the start of the result is a failure too', async () => {
  const infra = testInfra(FILES);
  const cut = await infra.run('taskserv list --json', through('ulimit -f 1; exec "$@" >result'));
  expect([cut.exitCode, cut.stderr]).toEqual([1, expect.stringContaining('cannot write to standard output')]);

  expect((await infra.run('taskserv list --json', through('exec "$@" >result'))).exitCode).toBe(0);
  expect(JSON.parse(infra.read('result')).ok).toBe(true);
});
