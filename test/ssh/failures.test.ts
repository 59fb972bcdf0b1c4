import { once } from 'node:events';
import { createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Watchdog } from '../../src/remote/ssh/waiting.js';
import { describeWith } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { behindRelay, serverPort, setUp, testSshd, TRANSPORTS, until } from './support.js';

/** Something that is not an SSH server. */
async function listen(serve) {
  const sockets = new Set();
  const server = createServer((socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    serve(socket.resume());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { host: '127.0.0.1', port: server.address().port, sockets };
}

describeWith(['sshd', 'ssh'], 'failures', () => {
  describe.each(TRANSPORTS)('through %s', (transport) => {
    const unreachable = (message) => ({
      code: 'ssh_unreachable',
      transient: true,
      message: expect.stringMatching(message),
    });

    test('a closed port, a hang-up and silence are unreachable', async () => {
      const { failure } = setUp({ '.ssh/config': 'Host silent\nConnectTimeout 1' });
      const port = await freePort();
      expect(await failure({ host: '127.0.0.1', port }, { transport })).toMatchObject(
        unreachable(`^Cannot reach web-1 \\(127.0.0.1:${port}\\): .*refused`),
      );
      expect(await failure(await listen((socket) => socket.end()), { transport })).toMatchObject({
        ...unreachable('before SSH began'),
        hint: expect.stringContaining('failed logins'),
      });
      expect(await failure(await listen(() => {}), { transport, name: 'silent' })).toMatchObject(
        unreachable('no answer in 1 s'),
      );
    });

    test('an aborted attempt lets go of its connection', async () => {
      const silent = await listen(() => {});
      const controller = new AbortController();
      const failing = setUp({ '.ssh/config': 'ConnectTimeout 10m' }).failure(silent, { transport }, controller.signal);
      await until(() => expect(silent.sockets.size).toBe(1));
      controller.abort(new Error('enough'));
      expect((await failing).message).toBe('enough');
      await until(() => expect(silent.sockets.size).toBe(0));
    });

    test('a cut at any point of the handshake is never a refusal', async () => {
      const server = await testSshd();
      const { relay, relayed } = await behindRelay(server);
      const { connect } = setUp();
      const changes = { transport, hostKeys: { expected: [server.hostKey] } };
      (await connect(relayed, changes)).close();
      const total = relay.bytes;
      const codes = new Set();
      for (let step = 1; step < 12; step++) {
        relay.cut();
        relay.cutAfterBytes(Math.round((total * step) / 12));
        await connect(relayed, changes).catch((error) => codes.add(error.code));
      }
      expect([...codes]).toEqual(['ssh_unreachable']);
    });
  });

  test.each(['KexAlgorithms diffie-hellman-group14-sha1', 'Ciphers aes128-ctr\nMACs hmac-sha1'])(
    'ssh2 declines %j',
    async (lines) => {
      const server = await testSshd({ options: lines.split('\n') });
      expect(await setUp().failure(server, { transport: 'ssh2' })).toMatchObject({
        code: 'ssh_config_invalid',
        transient: false,
      });
      expect(await serverPort(setUp({ '.ssh/config': lines }).connect(server))).toBe(server.port);
    },
  );

  test("a server with only a post-quantum key exchange gets the system's ssh", async () => {
    const server = await testSshd({ options: ['KexAlgorithms sntrup761x25519-sha512@openssh.com'] });
    expect(await serverPort(setUp().connect(server))).toBe(server.port);
  });

  test('a server that allows no session says so', async () => {
    const connection = await setUp().connect(await testSshd({ options: ['MaxSessions 0'] }));
    await expect(connection.exec('true')).rejects.toMatchObject({ code: 'ssh_channel_refused' });
  });
});

test('time in which this process is busy does not count against a server', async () => {
  const expire = vi.fn();
  new Watchdog().start(100, expire);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  await setImmediate();
  await setImmediate();
  expect(expire).not.toHaveBeenCalled();
  await until(() => expect(expire).toHaveBeenCalledOnce());
});
