import { generateKeyPairSync } from 'node:crypto';
import { appendFileSync, copyFileSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { strings, uint32 } from '../../src/base/text/ssh-wire.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { makeKey, startSshd } from '../support/sshd.js';
import { run, setUp, testAgent, testSshd, TRANSPORTS, until } from './support.js';

describeWith(['sshd', 'ssh', 'ssh-agent'], 'keys', () => {
  let server;
  beforeAll(async () => void (server = await startSshd()));
  afterAll(() => server.stop());

  async function authorizedKey(options = {}, file = join(testFolder(), 'key')) {
    mkdirSync(join(file, '..'), { recursive: true });
    const publicKey = await makeKey(file, options);
    appendFileSync(server.authorizedKeys, `${publicKey}\n`);
    return { file, publicKey, text: readFileSync(file, 'utf8') };
  }
  async function strangers(count) {
    const folder = testFolder();
    const files = Array.from({ length: count }, (_, index) => join(folder, `stranger-${index}`));
    await Promise.all(files.map((file) => makeKey(file)));
    return files;
  }
  const works = async (connection) => expect((await run(connection, 'echo in')).stdout).toBe('in\n');

  describe.each(TRANSPORTS)('through %s', (transport) => {
    const options = (changes) => ({
      transport,
      keyFile: undefined,
      hostKeys: { expected: [server.hostKey] },
      ...changes,
    });

    test.each([
      { type: 'rsa' },
      { type: 'ecdsa' },
      { type: 'rsa', format: 'PEM', passphrase: 'sesame' },
      { type: 'ecdsa', format: 'PKCS8' },
      { type: 'ecdsa', format: 'PKCS8', passphrase: 'sesame' },
      { type: 'ed25519', passphrase: 'sesame' },
    ])('logs in with %j', async (kind) => {
      const { file, publicKey } = await authorizedKey(kind);
      rmSync(`${file}.pub`);
      const { connect, dialer, target, questions } = setUp();
      const changes = options({ keyFile: file, passphrase: kind.passphrase });
      expect(await dialer.publicKey(target(server, changes))).toBe(publicKey);
      await works(connect(server, changes));
      expect(questions).toEqual([]);
    });

    test('takes key text however CI has treated its line ends', async () => {
      const { text } = await authorizedKey();
      const { connect, masked } = setUp();
      for (const keyText of [text, text.trim(), text.replaceAll('\n', '\r\n'), text.replaceAll('\n', '\\n')]) {
        await works(connect(server, options({ keyText })));
      }
      expect(masked).toContain(text.trim());
    });

    test('finds a default key', async () => {
      const { connect, home } = setUp();
      await authorizedKey({}, join(home, '.ssh/id_ed25519'));
      await works(connect(server, options()));
    });

    test.each(['ed25519', 'ecdsa', 'rsa'])('uses an %s key of the agent', async (type) => {
      const { connect } = setUp();
      await testAgent([...(await strangers(2)), (await authorizedKey({ type })).file]);
      await works(connect(server, options()));
      await works(connect(server, options()));
    });

    test('offers the configured key before the many of an agent', async () => {
      const { connect, failure } = setUp();
      await testAgent([...(await strangers(7)), server.keyFile]);
      await works(connect(server, options({ keyFile: server.keyFile })));
      await works(connect(server, options({ keyFile: `${server.keyFile}.pub` })));
      expect(await failure(server, options())).toMatchObject({ code: 'ssh_login_refused', transient: false });
    });

    test('honours IdentityAgent and IdentitiesOnly', async () => {
      const [stranger] = await strangers(1);
      const socket = await testAgent([server.keyFile], { isDefault: false });
      const config = `IdentityAgent ${socket}\nHost only\nIdentitiesOnly yes\nIdentityFile ${stranger}`;
      const { connect, failure } = setUp({ '.ssh/config': config });
      await works(connect(server, options()));
      expect((await failure(server, options({ name: 'only' }))).code).toBe('ssh_login_refused');
    });

    test('asks about a default key only when a server would take it', async () => {
      const { connect, home, questions } = setUp({ '.ssh/config': '' }, { answers: ['sesame'] });
      await makeKey(join(home, '.ssh/id_ed25519'), { passphrase: 'other' });
      await authorizedKey({ type: 'ecdsa', passphrase: 'sesame' }, join(home, '.ssh/id_ecdsa'));
      await works(connect(server, options()));
      expect(questions).toEqual([`Passphrase for ${home}/.ssh/id_ecdsa: `]);
    });

    test('blames the passphrase when the right key stays locked', async () => {
      const { failure, home } = setUp();
      await authorizedKey({ passphrase: 'sesame' }, join(home, '.ssh/id_ed25519'));
      expect(await failure(server, options())).toMatchObject({
        code: 'ssh_key_unusable',
        message: expect.stringMatching(/no passphrase/),
      });
    });

    test('a refusal says who tried what, and where', async () => {
      const [keyFile] = await strangers(1);
      const { failure } = setUp();
      vi.stubEnv('SSH_AUTH_SOCK', `${keyFile}.gone`);
      const error = await failure(server, options({ keyFile }));
      expect(error).toMatchObject({ code: 'ssh_login_refused', transient: false });
      expect(error.message).toBe(
        `web-1 (127.0.0.1:${server.port}) refused the login of ${server.user} with ${keyFile}`,
      );
      expect(error.details[0]).toContain(`The agent at ${keyFile}.gone does not work`);
    });

    test('a self-contained target uses no configuration, agent or default key', async () => {
      const { failure, home } = setUp({ '.ssh/config': 'Nonsense "' });
      copyFileSync(server.keyFile, join(home, '.ssh/id_ed25519'));
      await testAgent([server.keyFile]);
      expect((await failure(server, options({ selfContained: true }))).code).toBe('ssh_key_unusable');
    });
  });

  test('asks once for 200 servers, and again after a typing error', async () => {
    const { file: keyFile } = await authorizedKey({ passphrase: 'sesame' });
    const { connect, dialer, target, questions, masked } = setUp({}, { answers: ['typo', 'sesame'] });
    const names = Array.from({ length: 200 }, (_, index) => `web-${index}`);
    await Promise.all([
      ...names.map((name) => dialer.publicKey(target(server, { name, keyFile }))),
      ...names.slice(0, 10).map((name) => connect(server, { name, keyFile })),
    ]);
    expect(questions).toEqual([`Passphrase for ${keyFile}: `, `That was wrong. Passphrase for ${keyFile}: `]);
    expect(masked).toContain('sesame');
  });

  test('does not ask when the agent has the key', async () => {
    const { file: keyFile } = await authorizedKey();
    const { connect, questions } = setUp();
    await testAgent([keyFile]);
    await execa('ssh-keygen', ['-p', '-a', '1', '-N', 'sesame', '-f', keyFile]);
    await works(connect(server, { keyFile }));
    expect(questions).toEqual([]);
  });

  test('signs at once with a key of its own, which saves a round trip', async () => {
    const verbose = await testSshd({ options: ['LogLevel DEBUG1'] });
    await works(setUp().connect(verbose));
    await until(() => expect(verbose.log()).toContain('Starting session'));
    expect(verbose.log()).toMatch(/kex: algorithm: curve25519/);
    expect(verbose.log()).not.toMatch(/Postponed publickey|method none|hostkeys-prove/);
  });

  test('reads an Ed25519 key in PKCS#8', async () => {
    const keyText = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
    const { connect, dialer, target } = setUp();
    appendFileSync(server.authorizedKeys, `${await dialer.publicKey(target(server, { keyText }))}\n`);
    await works(connect(server, { keyText }));
  });

  test('proves a key usable before any server exists', async () => {
    const locked = await authorizedKey({ passphrase: 'sesame' });
    const { dialer, target, home } = setUp();
    const cases = [
      [{ keyFile: undefined }, /no SSH key/],
      [{ keyFile: `${home}/absent` }, /absent does not exist/],
      [{ keyFile: home }, /Cannot read the key/],
      [{ keyFile: `${locked.file}.pub` }, /is a public key/],
      [{ keyFile: locked.file }, /no passphrase was given/],
      [{ keyFile: locked.file, passphrase: 'wrong' }, /passphrase for .* is wrong/],
      [{ keyText: readFileSync(server.keyFile, 'utf8').slice(0, 200) }, /damaged/],
      [{ keyText: '' }, /not a private key/],
    ];
    for (const [changes, message] of cases) {
      const error = await dialer.publicKey(target(server, changes)).catch((failure) => failure);
      expect(error).toMatchObject({ code: 'ssh_key_unusable', message: expect.stringMatching(message) });
    }
  });

  test('says what else a server wants', async () => {
    const options = ['PasswordAuthentication yes', 'AuthenticationMethods publickey,password'];
    const error = await setUp().failure(await testSshd({ options }));
    expect(error).toMatchObject({ code: 'ssh_login_refused', details: ['It also asks for: password'] });
  });

  test.each(['beside the key', 'in the agent', 'behind another key'])(
    'logs in with a certificate %s',
    async (where) => {
      const [authority, keyFile, stranger] = await strangers(3);
      const trusting = await testSshd({ options: [`TrustedUserCAKeys ${authority}.pub`] });
      await execa('ssh-keygen', ['-s', authority, '-I', 'test', '-n', trusting.user, `${keyFile}.pub`]);
      const { connect } = setUp();
      if (where !== 'beside the key') await testAgent(where === 'in the agent' ? [keyFile] : [stranger, keyFile]);
      await works(connect(trusting, { keyFile: where === 'beside the key' ? keyFile : undefined }));
    },
  );

  test("hands a FIDO key to the system's ssh", async () => {
    const type = 'sk-ssh-ed25519@openssh.com';
    const blob = strings(type, Buffer.alloc(32, 7), 'ssh:');
    const secret = Buffer.concat([uint32(1), uint32(1), blob, Buffer.of(1), strings('handle', '', '')]);
    const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7].slice(0, -secret.length & 7));
    const header = [Buffer.from('openssh-key-v1\0'), strings('none', 'none', ''), uint32(1)];
    const body = Buffer.concat([...header, strings(blob, Buffer.concat([secret, padding]))]).toString('base64');
    const { dialer, target, failure, home } = setUp();
    const armour = (word) => `-----${word} OPENSSH PRIVATE KEY-----\n`;
    writeFiles(home, { fido: `${armour('BEGIN')}${body}\n${armour('END')}` });
    const keyFile = join(home, 'fido');
    await execa('chmod', ['600', keyFile]);
    const verbose = await testSshd({ options: ['LogLevel VERBOSE'] });
    expect(await dialer.publicKey(target(verbose, { keyFile }))).toBe(`${type} ${blob.toString('base64')}`);
    expect((await failure(verbose, { keyFile })).code).toBe('ssh_login_refused');
    await until(() => expect(verbose.log()).toMatch(/Failed publickey .* ED25519-SK/));
  });
});

describeWith(['dropbear', 'ssh-agent', 'root'], 'keys for Dropbear', () => {
  test.each(TRANSPORTS)('%s takes a hang-up after too many wrong keys for a refusal', async (transport) => {
    const server = await testSshd({ dropbear: true });
    const { failure, home } = setUp();
    const files = Array.from({ length: 14 }, (_, index) => join(home, `stranger-${index}`));
    await Promise.all(files.map((file) => makeKey(file)));
    await testAgent(files);
    expect((await failure(server, { transport, keyFile: undefined })).code).toBe('ssh_login_refused');
  });

  test('an RSA key works', async () => {
    const server = await testSshd({ dropbear: true });
    const { connect, home } = setUp();
    appendFileSync(join(server.home, '.ssh/authorized_keys'), `${await makeKey(join(home, 'rsa'), { type: 'rsa' })}\n`);
    expect((await run(connect(server, { keyFile: join(home, 'rsa') }), 'echo in')).stdout).toBe('in\n');
  });
});
