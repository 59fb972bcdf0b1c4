import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { provisioning } from '../support/command.js';
import { waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { makeKey } from '../support/sshd.js';
import { cloudInfra } from './contract/command.js';
import { hostKeyContract, shownKey } from './contract/host-keys.js';
import { hostKeyIn } from './simulators/guests.js';
import { HetznerSimulator } from './simulators/hetzner.js';
import { UpCloudSimulator } from './simulators/upcloud.js';

const isLabelling = ({ method, body }) => method === 'PUT' && body.labels['provisioning-host-key'];

const FORMS = {
  'cloud-config': (config) => config,
  archive: (config) => `#cloud-config-archive\n- content: |\n${config.replace(/^(?=.)/gm, '    ')}`,
  'MIME part': (config) =>
    `Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\nContent-Transfer-Encoding: base64\nContent-Type: text/cloud-config\n\n${btoa(config)}\n--b--\n`,
};

describeWith(['sshd', 'ssh-keyscan'], 'the first boot', () => {
  describe.each([HetznerSimulator, UpCloudSimulator])('$type', hostKeyContract);

  describeWith(['root'], 'with root on the server', () => {
    test.each([
      [1, 'before'],
      [1, 'after'],
      [2, 'before'],
    ])('a run killed at label write %i, %s it counts, leaves the key to the next run', async (fatal, when) => {
      const { sim, sshd, folder, succeed, apply, checkout } = await cloudInfra(HetznerSimulator, [{ hostname: 'web' }]);
      const running = provisioning(['server', 'create'], { cwd: folder, env: sim.environment('token-killed') });
      let count = 0;
      sim.intercept = (request) => {
        if (!isLabelling(request) || ++count !== fatal) return undefined;
        running.kill('SIGKILL');
        return when === 'after' ? 'lose' : sim.outage;
      };
      expect((await running).signal).toBe('SIGKILL');

      expect(await succeed('plan')).toContain('its first host key has not been replaced yet');
      await apply();
      const [[address, { userData }]] = sshd.guests;
      expect(userData).not.toContain(await shownKey(address, sshd.port));
      await succeed('plan --exit-code', { cwd: checkout() });
    });

    test('a run that listed the server before its key was replaced does not bring the first key back', async () => {
      const web = { hostname: 'web' };
      const { sim, folder, succeed, edit, checkout } = await cloudInfra(HetznerSimulator, [web]);
      const killed = provisioning(['server', 'create'], { cwd: folder, env: sim.environment('token-killed') });
      sim.intercept = (request) => (isLabelling(request) ? (killed.kill('SIGKILL'), sim.outage) : undefined);
      await killed;

      // The slow run gets its first list only after the quick run has ended, and as it was before.
      sim.intercept = async (request) => {
        if (request.token !== 'token-slow' || !request.path.endsWith('/servers')) return undefined;
        sim.intercept = undefined;
        const stale = await sim.answer(request);
        await succeed('server create', { cwd: checkout() });
        return stale;
      };
      edit([{ ...web, protect: true }]);
      await succeed('server create', { token: 'token-slow' });
      await succeed('plan --exit-code');
    });

    test('the first key opens nothing afterwards', async () => {
      const { sshd, succeed, run } = await cloudInfra(HetznerSimulator, [{ hostname: 'web' }]);
      await succeed('server create');
      const [[address, { keyFile, userData }]] = sshd.guests;
      writeFileSync(keyFile, hostKeyIn(userData));
      const restart = 'kill -HUP "$(cat /run/sshd.pid)"';
      const flags = ['-F', 'none', '-i', sshd.keyFile, '-p', String(sshd.port), '-o', 'UserKnownHostsFile=/dev/null'];
      rmSync(`${keyFile}.pub`);
      await execa('ssh', [...flags, '-o', 'StrictHostKeyChecking=no', address, restart]);
      await waitUntil(async () => userData.includes(await shownKey(address, sshd.port).catch(() => '?')));
      expect(await run('server create')).toMatchObject({ exitCode: 1, all: expect.stringMatching(/host key/) });
    });
  });

  test.each(Object.keys(FORMS))("host keys in the user's own %s are sent as they are, and trusted", async (form) => {
    const { sim, sshd, succeed, edit } = await cloudInfra(HetznerSimulator, []);
    const file = join(sshd.folder, 'own');
    const [other, publicKey] = [await makeKey(`${file}-old`), await makeKey(file)];
    const keys = JSON.stringify({ ed25519_private: readFileSync(file, 'utf8'), ed25519_public: publicKey });
    const config = `#cloud-config\n# ed25519_public: ${other}\nssh_keys: ${keys}\n`;
    const userData = FORMS[form](config);
    const boot = sim.onCreate;
    sim.onCreate = (order) => boot({ ...order, hostKey: hostKeyIn(config) });
    edit([{ hostname: 'web', user_data: userData, ssh: { host_key_checking: 'strict' } }]);
    await succeed('server create');
    const [[address, guest]] = sshd.guests;
    expect([guest.userData, await shownKey(address, sshd.port)]).toEqual([userData, publicKey]);
  });

  test.each([
    ['user data that is not for cloud-init', { user_data: '{"ignition":{}}' }, /not known before.*not for cloud-init/],
    ['user data that leaves no room', { user_data: `#${'x'.repeat(32_700)}` }, /not known before.*no room/],
    ['accept-new', { user_data: '#!/bin/sh', ssh: { host_key_checking: 'accept-new' } }, /^(?!.*not known before)/s],
  ])('%s gets no key added', async (_, keys, output) => {
    const { sshd, succeed } = await cloudInfra(HetznerSimulator, [{ hostname: 'web', ...keys }]);
    expect(await succeed('server create')).toMatch(output);
    expect([...sshd.guests.values()]).toMatchObject([{ userData: keys.user_data }]);
  });

  test('nothing is installed until the private address is up in the guest', async () => {
    const web = { hostname: 'web', network_private_ip: '10.0.0.5', clusters: ['site'], running_timeout: '5s' };
    const { sshd, run, succeed } = await cloudInfra(HetznerSimulator, [web], { network: { range: '10.0.0.0/24' } });
    writeFileSync(join(sshd.home, 'no-address'), '');
    const { exitCode, all } = await run('apply --yes');
    expect([exitCode, all]).toEqual([1, expect.stringContaining('its private address 10.0.0.5 is not up')]);
    expect(() => readFileSync(join(sshd.home, 'installed'))).toThrow('ENOENT');
    rmSync(join(sshd.home, 'no-address'));
    await succeed('apply --yes');
    expect(readFileSync(join(sshd.home, 'installed'), 'utf8')).toContain('web');
  });
});
