import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { startSshd } from '../support/sshd.js';
import { serverPort, setUp, testSshd, TRANSPORTS } from './support.js';

const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');

describeWith(['sshd', 'ssh'], 'the SSH configuration', () => {
  let server, key;
  beforeAll(async () => {
    server = await startSshd();
    key = readFileSync(server.keyFile, 'utf8');
  });
  afterAll(() => server.stop());

  describe.each([
    ['read here', ''],
    ['evaluated by ssh', 'Match originalhost nothing\n  Port 1\n'],
  ])('%s', (_how, preamble) => {
    test.each(TRANSPORTS)('gives %s the address, user and key of an alias', async (transport) => {
      const { connect, home } = setUp({ [`my keys/${server.user}@127.0.0.1`]: key });
      vi.stubEnv('KEYS', `${home}/my keys`);
      writeFiles(home, {
        '.ssh/config': `${preamble}Host *\n  Include ${home}/.ssh/conf.d/*.conf\n  User nobody\n  Port 1\n`,
        '.ssh/conf.d/1.conf': 'Host loc* !local\r\n  Port 2\r\n',
        '.ssh/conf.d/2.conf': [
          'Host other l?cal # comment',
          '  hostname=127.0.0.1',
          `  PORT = ${server.port}`,
          `  User "${server.user}"`,
          '  IdentityFile ~/absent',
          '  IdentityFile "${KEYS}/%r@%h"',
        ].join('\n'),
      });
      const connection = await connect({ host: 'local' }, { transport, defaultUser: 'ubuntu' });
      expect(await serverPort(connection)).toBe(server.port);
    });

    test.each(TRANSPORTS)("lets %s use a block for the server's name, but the settings win", async (transport) => {
      const block = `Host web-1\nHostName 127.0.0.2\nPort ${server.port}\nUser nobody\nIdentityFile ~/key`;
      const { connect } = setUp({ '.ssh/config': preamble + block, key });
      expect(await serverPort(connect({ host: server.host, user: server.user }, { transport }))).toBe(server.port);
    });

    test("leaves the provider's user where it names none", async () => {
      const { failure } = setUp({ '.ssh/config': preamble });
      const error = await failure(server, { user: undefined, defaultUser: 'prov-absent' });
      expect(error.message).toContain('refused the login of prov-absent');
    });
  });

  test('a relative Include starts in ~/.ssh, and only counts inside its block', async () => {
    const config = 'Host other\nInclude wrong\nHost *\nInclude right';
    const { connect } = setUp({
      '.ssh/config': config,
      '.ssh/wrong': 'Host *\nPort 1',
      '.ssh/right': `Port ${server.port}`,
    });
    expect(await serverPort(connect(server, { port: undefined }))).toBe(server.port);
  });

  test('Match is honoured', async () => {
    const { connect } = setUp({
      '.ssh/config': `Match exec false\nPort 1\nMatch host 127.* exec true\nPort ${server.port}`,
    });
    expect(await serverPort(connect(server, { port: undefined }))).toBe(server.port);
  });

  test.each([
    ['Port 99999', '99999 is not a port'],
    ['User "open', 'quote that is not closed'],
    ['User', 'has no value'],
    ['Include config', 'circle'],
    ['IdentityFile %z', '%z in %z stands for nothing'],
    ['ProxyJump a:b:c', 'is not [USER@]HOST[:PORT]'],
    ['ConnectTimeout soon', 'not a number'],
  ])('%s is reported with its line', async (line, message) => {
    const { failure, home } = setUp({ '.ssh/config': `# first\n${line}\n` });
    expect(await failure(server, { port: undefined })).toMatchObject({
      code: 'ssh_config_invalid',
      message: expect.stringContaining(message),
      position: { file: `${home}/.ssh/config`, line: 2 },
    });
  });

  test('what ssh itself rejects is reported', async () => {
    expect((await setUp({ '.ssh/config': 'Match nonsense x' }).failure(server)).code).toBe('ssh_config_invalid');
    expect((await setUp({ '.ssh/config': 'Nonsense x' }).failure(server, { transport: 'openssh' })).code).toBe(
      'ssh_config_invalid',
    );
  });

  test.each([{ host: '-v' }, { host: 'a b' }, { host: 'a,b' }, { user: 'a;b' }])('%j is refused', async (changes) => {
    expect((await setUp().failure(server, changes)).code).toBe('ssh_config_invalid');
  });

  test.skipIf(!hasIpv6).each(TRANSPORTS)('%s reaches an IPv6 address, also as a jump host', async (transport) => {
    const six = await testSshd({ host: '::1' });
    const config = `Host web-1\nProxyJump ${six.user}@[::1]:${six.port}\nHost *\nIdentityFile ${six.keyFile}`;
    const { connect, stored } = setUp({ '.ssh/config': config });
    expect(await serverPort(connect(six, { transport }))).toBe(six.port);
    expect(stored()).toBe(`[::1]:${six.port} ${six.hostKey}\n`);
  });
});
