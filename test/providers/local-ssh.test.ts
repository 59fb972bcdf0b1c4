import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import ssh2 from 'ssh2';
import { expect, onTestFinished, test, vi } from 'vitest';
import { generateKeyPair } from '../../src/providers/key-pair.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { channelOf, connect, eventually, isAlive, openLocal, outputOf, systemSsh } from './local-support.js';

const sha = (bytes) => createHash('sha256').update(bytes).digest('hex');

test('keys sign and verify, also those that begin with a zero byte', () => {
  for (let withZero = 0; withZero < 2;) {
    const pair = generateKeyPair();
    const publicKey = ssh2.utils.parseKey(pair.public);
    expect(publicKey.verify('text', ssh2.utils.parseKey(pair.private).sign('text'))).toBe(true);
    if (publicKey.getPublicSSH().at(-32) === 0) withZero++;
  }
});

test('only the holder of the private key logs in', async () => {
  const machine = await openLocal().create();
  const refused = 'All configured authentication methods failed';
  await expect(connect(machine, { privateKey: generateKeyPair().private })).rejects.toThrow(refused);
  await expect(connect(machine, { privateKey: undefined, password: '' })).rejects.toThrow(refused);
  await expect(connect(machine, { username: 'someone-else' })).rejects.toThrow(refused);

  const mismatched = ssh2.utils.parseKey(readFileSync(machine.endpoint.keyFile));
  mismatched.sign = (data) => ssh2.utils.parseKey(generateKeyPair().private).sign(data);
  const authHandler = [{ type: 'publickey', username: machine.endpoint.user, key: mismatched }];
  await expect(connect(machine, { authHandler })).rejects.toThrow(refused);
  expect(await outputOf(machine, 'echo in')).toBe('in');
});

test('a command that cannot be started fails alone', async () => {
  const machine = await openLocal().create();
  const channel = await channelOf(await connect(machine), 'echo \0');
  expect((await once(channel.resume(), 'close'))[0]).toBe(255);
  expect(await outputOf(machine, 'echo fine')).toBe('fine');
});

test('a dropped connection closes the pipes and kills nothing', async () => {
  const local = openLocal();
  const client = await connect(await local.create());
  const channel = await channelOf(client, `trap '' PIPE; echo ready; cat; while echo more; do :; done; touch survived`);
  await once(channel, 'data');
  client.destroy();
  await eventually(() => existsSync(local.path('web/home/survived'))).toBe(true);
});

test('a side that does not read holds back the side that writes', async () => {
  const local = openLocal();
  const machine = await local.create();
  const size = 24_000_000;
  const channel = await channelOf(await connect(machine), `head -c ${size} /dev/zero; touch written; wc -c >count`);
  let taken = false;
  channel.write(Buffer.alloc(size), () => (taken = true));
  // The same amount passes through another connection meanwhile.
  expect(await outputOf(machine, `head -c ${size} /dev/zero`)).toHaveLength(size);
  expect([taken, existsSync(local.path('web/home/written'))]).toEqual([false, false]);
  await once(channel.end().resume(), 'close');
  expect(Number(readFileSync(local.path('web/home/count'), 'utf8'))).toBe(size);
});

test('is a bastion to another server, and refuses a closed port', async () => {
  const local = openLocal();
  const [bastion, inner] = await Promise.all([local.create('bastion'), local.create('inner')]);
  const client = await connect(bastion);
  const forward = (host, port) => promisify(client.forwardOut.bind(client))('', 0, host, port);
  const through = await connect(inner, { sock: await forward('localhost', inner.endpoint.port) });
  expect(String(await (await channelOf(through, 'pwd')).toArray())).toBe(`${local.path('inner/home')}\n`);
  await expect(forward('127.0.0.1', 0)).rejects.toThrow('Channel open failure');
  // This spelling would reach the test's own server, if anything but a plain loopback address were dialled.
  await expect(forward('127.1', inner.endpoint.port)).rejects.toThrow('Channel open failure');
});

describeWith(['ssh'], 'with the OpenSSH client', () => {
  test('runs in its own home with a clean environment, in a long and odd path', async () => {
    vi.stubEnv('OPERATOR_TOKEN', 'hush');
    onTestFinished(() => void vi.unstubAllEnvs());
    const local = openLocal(join(testFolder(), "l'été à Zürich", 'x'.repeat(200), 'y'.repeat(200)));
    const machine = await local.create();
    expect(statSync(machine.endpoint.keyFile).mode & 0o777).toBe(0o600);
    const { stdout, stderr } = await systemSsh(machine, ['pwd; env']);
    expect(stderr).toBe('');
    const home = local.path('web/home');
    expect(stdout.split('\n')).toEqual(expect.arrayContaining([home, `HOME=${home}`, 'SHELL=/bin/sh']));
    expect(stdout).not.toContain('hush');
  });

  test('passes on input, both outputs and the exit status', async () => {
    const machine = await openLocal().create();
    const command = 'cat /dev/stdin >/dev/stdout; echo warning >/dev/stderr; exit 7';
    expect(await systemSsh(machine, [command], { input: 'text' })).toMatchObject({
      stdout: 'text',
      stderr: 'warning',
      exitCode: 7,
    });
    expect(await systemSsh(machine, ['-T'], { input: 'echo shell; exit 3' })).toMatchObject({
      stdout: 'shell',
      exitCode: 3,
    });
    expect(await systemSsh(machine, ['exit 4'], { input: Buffer.alloc(9_000_000) })).toMatchObject({ exitCode: 4 });
    const killed = await channelOf(await connect(machine), 'kill -TERM $$');
    expect((await once(killed.resume(), 'close')).slice(0, 2)).toEqual([null, 'SIGTERM']);
  });

  test('keeps large outputs whole when both fill the window', async () => {
    const machine = await openLocal().create();
    const input = randomBytes(20_000_000);
    const options = { input, encoding: 'buffer', stripFinalNewline: false };
    const { stdout, stderr } = await systemSsh(machine, ['cat >data; cat data & cat data >&2; wait'], options);
    expect([sha(stdout), sha(stderr)]).toEqual([sha(input), sha(input)]);
  });

  test('forwards an answer that comes after the request has ended', async () => {
    const echo = createServer({ allowHalfOpen: true }, (socket) => {
      const chunks = [];
      socket.on('data', (chunk) => chunks.push(chunk)).on('end', () => socket.end(Buffer.concat(chunks)));
    });
    await once(echo.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void echo.close());
    const input = randomBytes(8_000_000);
    const options = { input, encoding: 'buffer', stripFinalNewline: false };
    const { stdout } = await systemSsh(await openLocal().create(), ['-W', `127.0.0.1:${echo.address().port}`], options);
    expect(sha(stdout)).toBe(sha(input));
  });
});

describeWith(['script', 'ps'], 'a terminal', () => {
  async function onTerminal(command) {
    const pty = { term: 'vt220', rows: 31, cols: 97 };
    const client = await connect(await openLocal().create());
    const channel = await channelOf(client, command, { pty });
    let screen = '';
    channel.on('data', (chunk) => (screen += chunk));
    return { client, channel, screen: () => screen };
  }

  test('has a type and a size, follows a resize, and gives the exit status', async () => {
    const { channel, screen } = await onTerminal(
      'echo "$TERM $(stty size)"; until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; read -r status; exit "$status"',
    );
    await eventually(screen).toContain('vt220 31 97\r\n');
    channel.setWindow(40, 120, 0, 0);
    channel.write('9\n');
    expect((await once(channel, 'close'))[0]).toBe(9);
  });

  test('hangs up when the connection drops', async () => {
    const { client, screen } = await onTerminal('echo $$; exec sleep 600');
    await eventually(screen).toMatch(/\d+\r\n/);
    client.destroy();
    await eventually(() => isAlive(parseInt(screen()))).toBe(false);
  });
});
