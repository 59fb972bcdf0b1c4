import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { makeKey, startSshd } from '../support/sshd.js';
import { behindRelay, fingerprintOf, knownName, never, setUp, testSshd, TRANSPORTS, until } from './support.js';

describeWith(['sshd', 'ssh'], 'host keys', () => {
  let folder, server, name, shown, rsaKey, otherKey;
  beforeAll(async () => {
    folder = makeFolder();
    [rsaKey, otherKey] = await Promise.all([makeKey(`${folder}/rsa`, { type: 'rsa' }), makeKey(`${folder}/other`)]);
    server = await startSshd({ options: [`HostKey ${folder}/rsa`] });
    name = knownName(server);
    shown = await fingerprintOf(server.hostKey);
  });
  afterAll(() => server.stop().then(() => removeFolder(folder)));

  describe.each(TRANSPORTS)('through %s', (transport) => {
    test('a first-seen key is pinned and reported once', async () => {
      const { connect, stored, warnings } = setUp({ infra_known_hosts: '# no final newline' });
      await Promise.all([1, 2, 3].map(() => connect(server, { transport })));
      await connect(server, { transport, hostKeys: { strict: true } });
      expect(stored()).toBe(`# no final newline\n${name} ${server.hostKey}\n`);
      expect(warnings).toEqual([`Pinned the host key of web-1: ${shown}`]);
    });

    test('strict checking refuses an unknown key', async () => {
      const { failure, store } = setUp();
      const error = await failure(server, { transport, hostKeys: { strict: true } });
      expect(error).toMatchObject({ code: 'host_key_unknown', hint: `trust ${shown}` });
      expect(existsSync(store)).toBe(false);
    });

    test('a changed key stops it before any login, until it is trusted', async () => {
      const watched = await testSshd({ options: ['LogLevel DEBUG1'] });
      const fingerprint = await fingerprintOf(watched.hostKey);
      const before = `${knownName(watched)},neighbour ${otherKey} note\n`;
      const { connect, failure, dialer, target, store, stored } = setUp({ infra_known_hosts: before });
      const error = await failure(watched, { transport });
      expect(error).toMatchObject({ code: 'host_key_changed', transient: false, hint: `trust ${fingerprint}` });
      expect(error.details[0]).toBe(`Expected ${await fingerprintOf(otherKey)} (${store}:1)`);
      await until(() => expect(watched.log()).toContain('do_cleanup'));
      expect(watched.log()).not.toContain('method publickey');

      const trust = (text) => dialer.trust(target(watched, { transport }), text, never);
      await expect(trust(shown)).rejects.toMatchObject({ code: 'host_key_changed' });
      await expect(trust('nonsense')).rejects.toMatchObject({ code: 'ssh_config_invalid' });
      expect(stored()).toBe(before);
      await trust(fingerprint);
      expect(stored()).toBe(`neighbour ${otherKey} note\n${knownName(watched)} ${watched.hostKey}\n`);
      await connect(watched, { transport });
    });

    test("a former hostname's key counts, and is saved under the new one", async () => {
      const renamed = { transport, hostKeys: { strict: true, formerName: 'Old-1' } };
      const withKeys = (text) => setUp({ '.ssh/config': 'HostKeyAlias web-1.test\n', infra_known_hosts: text });
      const changed = withKeys(`old-1.test ${otherKey}\n`);
      expect(await changed.failure(server, renamed)).toMatchObject({ code: 'host_key_changed' });
      expect(changed.stored()).toBe(`old-1.test ${otherKey}\n`);

      const revoked = withKeys(`@revoked old-1.test ${server.hostKey}\n`);
      expect(await revoked.failure(server, renamed)).toMatchObject({ code: 'host_key_revoked' });
      await withKeys(`old-1.test ${otherKey}\nweb-1.test ${server.hostKey}\n`).connect(server, renamed);

      const { connect, stored, warnings } = withKeys(`old-1.test ${server.hostKey}\n`);
      await Promise.all([connect(server, renamed), connect(server, renamed)]);
      expect(stored()).toBe(`old-1.test ${server.hostKey}\nweb-1.test ${server.hostKey}\n`);
      expect(warnings).toEqual([]);
    });

    test('expected keys and fingerprints of any type decide before the files', async () => {
      const { connect, failure, warnings } = setUp({ infra_known_hosts: `${name} ${otherKey}\n` });
      for (const key of [`${server.hostKey} comment`, shown, await fingerprintOf(rsaKey), rsaKey]) {
        await connect(server, { transport, hostKeys: { expected: [key] } });
      }
      for (const key of [otherKey, await fingerprintOf(otherKey)]) {
        const error = await failure(server, { transport, hostKeys: { expected: [key] } });
        expect(error).toMatchObject({ code: 'host_key_changed', hint: `trust ${shown}` });
      }
      expect(warnings).toEqual([]);
    });

    test("the user's hashed file counts, and its key type is preferred", async () => {
      const { connect, home, store } = setUp({ '.ssh/known_hosts': `${name} ${rsaKey}\n` });
      await execa('ssh-keygen', ['-H', '-f', join(home, '.ssh/known_hosts')]);
      await connect(server, { transport, hostKeys: { strict: true } });
      expect(existsSync(store)).toBe(false);
    });

    test('@revoked beats everything', async () => {
      const { failure, dialer, target } = setUp({ '.ssh/known_hosts': `@revoked * ${server.hostKey}\n` });
      for (const hostKeys of [{}, { expected: [server.hostKey] }, { store: async () => {} }]) {
        expect((await failure(server, { transport, hostKeys })).code).toBe('host_key_revoked');
      }
      await expect(dialer.trust(target(server, { transport }), shown, never)).rejects.toMatchObject({
        code: 'host_key_revoked',
      });
    });

    test("a server that saves its own pin ignores its address's past", async () => {
      const { dialer, target, warnings } = setUp({ '.ssh/known_hosts': `${name} ${otherKey}\n` });
      const saved = [];
      const cloud = target(server, { transport, hostKeys: { store: async (pin) => void saved.push(pin) } });
      (await dialer.connect(cloud, never)).close();
      (await dialer.connect(cloud, never)).close();
      expect(saved).toEqual([shown]);
      expect(warnings).toHaveLength(1);
    });

    test('nothing is pinned when the login fails', async () => {
      const { failure, store } = setUp();
      expect((await failure(server, { transport, keyFile: `${folder}/other` })).code).toBe('ssh_login_refused');
      expect(existsSync(store)).toBe(false);
    });
  });

  test("the infra's file wins over the user's", async () => {
    const files = (infra, user) => ({ infra_known_hosts: `${name} ${infra}`, '.ssh/known_hosts': `${name} ${user}` });
    await setUp(files(server.hostKey, otherKey)).connect(server);
    expect((await setUp(files(otherKey, server.hostKey)).failure(server)).code).toBe('host_key_changed');
  });

  test('HostKeyAlias and UserKnownHostsFile say where to look', async () => {
    const config = 'HostKeyAlias Shop\nUserKnownHostsFile ~/absent "%d/my hosts"';
    const { connect, store } = setUp({ '.ssh/config': config, 'my hosts': `sh?p ${server.hostKey}` });
    await connect(server, { hostKeys: { strict: true } });
    expect(existsSync(store)).toBe(false);
  });

  test('a handshake that is cut short pins nothing', async () => {
    const { relay, relayed } = await behindRelay(server);
    const { failure, store } = setUp();
    relay.cutAfterBytes(2400);
    expect((await failure(relayed)).code).toBe('ssh_unreachable');
    expect(existsSync(store)).toBe(false);
  });

  test('a pin that cannot be saved is a warning', async () => {
    const { connect, store, home, warnings } = setUp();
    symlinkSync(join(home, 'no/such/folder'), store);
    await connect(server);
    expect(warnings).toEqual([expect.stringContaining(`Cannot save the host key of web-1, ${shown}`)]);
  });

  test('bad input is named', async () => {
    const { failure, dialer, target, store } = setUp();
    expect((await failure(server, { hostKeys: { expected: ['ssh-ed25519 AAAA'] } })).code).toBe('ssh_config_invalid');
    const fixed = target(server, { hostKeys: { expected: [otherKey] } });
    await expect(dialer.trust(fixed, shown, never)).rejects.toThrow('fixed by its settings');
    mkdirSync(`${store}.d`);
    expect((await failure(server, { hostKeys: { store: `${store}.d` } })).code).toBe('ssh_config_invalid');
  });

  test('an authority vouches for a server, and for no other', async () => {
    const authority = await makeKey(`${folder}/authority`);
    await makeKey(`${folder}/certified`);
    await execa('ssh-keygen', [
      '-s',
      `${folder}/authority`,
      '-I',
      'host',
      '-h',
      '-n',
      '127.0.0.1',
      `${folder}/certified.pub`,
    ]);
    const certified = await testSshd({
      options: [`HostKey ${folder}/certified`, `HostCertificate ${folder}/certified-cert.pub`],
    });
    const { connect, failure, home, store } = setUp();
    writeFiles(home, { '.ssh/known_hosts': `@cert-authority * ${authority}\n` });
    await connect(certified, { hostKeys: { strict: true } });
    expect((await failure(server)).code).toBe('host_key_changed');
    expect((await failure(server, { transport: 'ssh2' })).code).toBe('host_key_changed');
    expect(existsSync(store)).toBe(false);
    expect(readFileSync(join(home, '.ssh/known_hosts'), 'utf8')).toBe(`@cert-authority * ${authority}\n`);
  });
});
