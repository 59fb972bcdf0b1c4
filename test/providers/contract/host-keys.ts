import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { describeWith } from '../../support/programs.js';
import { cloudInfra } from './command.js';
import { hostKeyIn } from '../simulators/guests.js';

const USER_DATA = '#cloud-config\npackages: [htop]\n';

/** The key that a server shows now, as a line of known_hosts has it. */
export async function shownKey(address, port) {
  const { stdout } = await execa('ssh-keyscan', ['-t', 'ed25519', '-p', String(port), address]);
  return stdout.split(' ').slice(1).join(' ');
}

/** For the clouds whose API does not tell host keys. */
export function hostKeyContract(Simulator) {
  test('trusts no key on first use', async () => {
    const { sim, run } = await cloudInfra(Simulator, [{ hostname: 'web', running_timeout: '5s' }]);
    // Something else answers at the new server's address.
    const boot = sim.onCreate;
    sim.onCreate = (order) => boot({ ...order, userData: '' });
    const { exitCode, all } = await run('server create');
    expect([exitCode, all]).toEqual([1, expect.stringMatching(/host key/)]);
    expect(await run('server create')).toMatchObject({ exitCode: 1, all: expect.stringMatching(/host key/) });
  });

  describeWith(['root'], 'with root on the server', () => {
    test('the key that travelled in the user data is replaced after the first login', async () => {
      const { sshd, succeed, checkout } = await cloudInfra(Simulator, [{ hostname: 'web', user_data: USER_DATA }]);
      const output = await succeed('server create --debug');
      const [[address, { keyFile, userData }]] = sshd.guests;
      expect(userData).toContain(USER_DATA);
      expect(output).not.toContain(hostKeyIn(userData).split('\n')[2]);
      expect(readFileSync(keyFile, 'utf8')).not.toBe(hostKeyIn(userData));
      expect(userData).not.toContain(await shownKey(address, sshd.port));
      await succeed('plan --exit-code', { cwd: checkout() });
    });
  });
}
