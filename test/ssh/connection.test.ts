import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { sshdHasTerminals, startSshd, testUser } from '../support/sshd.js';
import { behindRelay, run, setUp, testSshd, TRANSPORTS, until } from './support.js';

function channelTests(options) {
  let server;
  beforeAll(async () => void (server = await startSshd(options)));
  afterAll(() => server.stop());

  describe.each(TRANSPORTS)('through %s', (transport) => {
    test('carries input, both outputs and the exit status', async () => {
      const connection = await setUp().connect(server, { transport });
      expect(connection.user).toBe(server.user);
      expect(await run(connection, 'cat; echo no >&2; exit 3', 'é\0')).toEqual({
        stdout: 'é\0',
        stderr: 'no\n',
        status: 3,
      });
      expect(await run(connection, 'exit 255')).toEqual({ stdout: '', stderr: '', status: 255 });
      expect(await run(connection, undefined, 'echo shell')).toMatchObject({ stdout: /shell\n$/, status: 0 });
      expect((await run(connection, 'kill -9 $$')).status).toBe(transport === 'ssh2' ? 137 : 255);
    });

    test('keeps the output for a reader that comes late', async () => {
      const channel = await (await setUp().connect(server, { transport })).exec('echo late');
      expect(await channel.exitStatus).toBe(0);
      expect(await text(channel.stdout)).toBe('late\n');
    });

    test('uploads much, and holds the writer back while the command does not read', async () => {
      const connection = await setUp().connect(server, { transport });
      const block = randomBytes(1 << 20);
      const blocks = Array(24).fill(block);
      const go = `${server.home}/go-${transport}`;
      const channel = await connection.exec(`until [ -e ${go} ]; do sleep 0.05; done; sha256sum`);
      let taken = 0;
      const source = Readable.from(blocks, { highWaterMark: 1 }).on('data', () => taken++);
      const sending = pipeline(source, channel.stdin);
      await run(connection, 'true');
      expect(taken).toBeLessThan(12);
      await run(connection, `touch ${go}`);
      await sending;
      expect(await text(channel.stdout)).toContain(createHash('sha256').update(Buffer.concat(blocks)).digest('hex'));
    });

    test('input for a command that has ended is dropped', async () => {
      const channel = await (await setUp().connect(server, { transport })).exec('exit 4');
      await pipeline(Readable.from(Array(16).fill(Buffer.alloc(1 << 20))), channel.stdin);
      expect(await channel.exitStatus).toBe(4);
    });

    test('gives a terminal, and resizes it', async ({ skip }) => {
      skip(!sshdHasTerminals, 'needs root, or /dev/pts mounted with a group');
      const connection = await setUp().connect(server, { transport });
      const command = 'echo $TERM; stty size; until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done; exit 7';
      const channel = await connection.exec(command, { term: 'vt220', columns: 100, rows: 30 });
      let output = '';
      channel.stdout.on('data', (chunk) => (output += chunk));
      await until(() => expect(output).toBe('vt220\r\n30 100\r\n'));
      channel.resize(132, 50);
      expect(await channel.exitStatus).toBe(7);
    });

    test('forwards a TCP connection, and says when nothing listens', async () => {
      const echo = createServer((socket) => socket.pipe(socket)).listen(0, '127.0.0.1');
      onTestFinished(() => void echo.close());
      await once(echo, 'listening');
      const connection = await setUp().connect(server, { transport });
      const socket = await connection.forward('127.0.0.1', echo.address().port);
      socket.write('ping');
      expect(String(await once(socket, 'data'))).toBe('ping');
      await once(socket.end().resume(), 'close');
      await expect(connection.forward('127.0.0.1', await freePort())).rejects.toMatchObject({
        code: 'ssh_unreachable',
      });
    });

    test.each(['cut', 'freeze', 'close'])('a connection lost by %s has no exit status', async (how) => {
      const { relay, relayed } = await behindRelay(server);
      const config = how === 'freeze' ? 'ServerAliveInterval 1\nServerAliveCountMax 2' : '';
      const connection = await setUp({ '.ssh/config': config }).connect(relayed, { transport });
      const channel = await connection.exec('echo started; cat');
      await once(channel.stdout, 'data');
      if (how === 'close') connection.close();
      else relay[how]();
      expect(await channel.exitStatus).toBeUndefined();
      await expect(connection.exec('true')).rejects.toMatchObject({ code: 'ssh_unreachable', transient: true });
    });
  });
}

describeWith(['sshd', 'ssh'], 'a connection to OpenSSH', () => {
  channelTests({});

  test.each(TRANSPORTS)('%s runs one command after another with MaxSessions 1', async (transport) => {
    const connection = await setUp().connect(await testSshd({ options: ['MaxSessions 1'] }), { transport });
    for (let count = 0; count < 20; count++) expect((await run(connection, `echo ${count}`)).stdout).toBe(`${count}\n`);
  });

  test('keepalives carry a quiet command past the limit for silence', async () => {
    const { connect } = setUp({ '.ssh/config': 'ServerAliveInterval 1\nServerAliveCountMax 3' });
    expect((await run(connect(await testSshd()), 'sleep 5')).status).toBe(0);
  });

  test('survives new key exchanges', async () => {
    const connection = await setUp().connect(await testSshd({ options: ['RekeyLimit 256K'] }));
    expect((await run(connection, 'wc -c', Buffer.alloc(4_000_000))).stdout.trim()).toBe('4000000');
  });
});

describeWith(['dropbear', 'ssh', 'root'], 'a connection to Dropbear', () => channelTests({ dropbear: true }));

describeWith(['sshd', 'dropbear', 'root'], 'an ordinary account', () => {
  test.each([false, true])('logs in (Dropbear: %s)', async (dropbear) => {
    const server = await testSshd({ user: await testUser('plain'), dropbear });
    const { stdout } = await run(setUp().connect(server), `id -un; touch "$HOME/mine"; ls ${server.home}`);
    expect(stdout).toBe('prov-plain\nmine\n');
  });
});

describeWith(['sshd', 'ssh', 'tcsh', 'fish', 'root'], 'a login shell on a terminal', () => {
  const cases = TRANSPORTS.flatMap((transport) => ['tcsh', 'fish'].map((shell) => [transport, shell]));
  test.each(cases)('%s opens %s', async (transport, shell) => {
    const server = await testSshd({ user: await testUser(`terminal-${shell}`, { shell }) });
    const channel = await (
      await setUp().connect(server, { transport })
    ).exec(undefined, { term: 'dumb', columns: 91, rows: 37 });
    channel.stdin.write('stty size; exit 5\n');
    const output = await text(channel.stdout);
    expect(output).toContain('37 91\r\n');
    expect(output).not.toContain('/dev/pts');
    expect(await channel.exitStatus).toBe(5);
  });
});
