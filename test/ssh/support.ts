import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { execa } from 'execa';
import { onTestFinished, vi } from 'vitest';
import { Dialer } from '../../src/remote/ssh/dialer.js';
import { testFolder } from '../support/folders.js';
import { startRelay } from '../support/relay.js';
import { startSshd } from '../support/sshd.js';

export const TRANSPORTS = ['ssh2', 'openssh'];
export const never = new AbortController().signal;

/** A dialer for one test, with a home folder of its own that holds `files`, and no agent. */
export function setUp(files = {}, { answers = [] } = {}) {
  const home = testFolder(files);
  vi.stubEnv('HOME', home);
  vi.stubEnv('SSH_AUTH_SOCK', undefined);
  const said = { warnings: [], questions: [], masked: [] };
  const dialer = new Dialer({
    warn: (message) => said.warnings.push(message),
    mask: (secret) => said.masked.push(secret),
    askSecret: async (question) => answers[said.questions.push(question) - 1],
  });
  const connections = [];
  onTestFinished(() => {
    connections.forEach((connection) => connection.close());
    dialer.close();
    vi.unstubAllEnvs();
  });

  const store = join(home, 'infra_known_hosts');
  const target = ({ host, port, user, keyFile }, { hostKeys, ...changes } = {}) => ({
    ...{ name: 'web-1', host, port, user, keyFile, ...changes },
    hostKeys: { expected: [], store, strict: false, acceptHint: (shown) => `trust ${shown}`, ...hostKeys },
  });
  const connect = async (server, changes = {}, signal = never) => {
    const connection = await dialer.connect(target(server, changes), signal);
    connections.push(connection);
    return connection;
  };
  const failure = (...args) =>
    connect(...args).then(
      () => Promise.reject(new Error('It connected')),
      (error) => error,
    );
  return { ...said, home, store, dialer, target, connect, failure, stored: () => readFileSync(store, 'utf8') };
}

export async function run(connection, command, input = '') {
  const channel = await (await connection).exec(command);
  channel.stdin.end(input);
  const [stdout, stderr, status] = await Promise.all([text(channel.stdout), text(channel.stderr), channel.exitStatus]);
  return { stdout, stderr, status };
}

/** The port on which the server took this connection. */
export const serverPort = async (connection) =>
  Number((await run(connection, 'echo $SSH_CONNECTION')).stdout.split(' ')[3]);

export async function testSshd(options) {
  const server = await startSshd(options);
  onTestFinished(server.stop);
  return server;
}

/** The server, as seen through a relay. */
export async function behindRelay(server, options) {
  const relay = await startRelay(server, options);
  onTestFinished(relay.stop);
  return { relay, relayed: { ...server, host: relay.host, port: relay.port } };
}

export async function fingerprintOf(publicKey) {
  return (await execa('ssh-keygen', ['-lf', '-'], { input: publicKey })).stdout.split(' ')[1];
}

/** A real agent that holds these files' keys. It becomes SSH_AUTH_SOCK unless `isDefault` is false. */
export async function testAgent(keyFiles, { isDefault = true } = {}) {
  const socket = join(testFolder(), 'agent');
  const agent = execa('ssh-agent', ['-D', '-a', socket], { reject: false });
  onTestFinished(() => agent.kill());
  await new Promise((resolve) => agent.stdout.once('data', resolve));
  await execa('ssh-add', keyFiles, { env: { SSH_AUTH_SOCK: socket } });
  if (isDefault) vi.stubEnv('SSH_AUTH_SOCK', socket);
  return socket;
}

export const knownName = ({ host, port }) => `[${host}]:${port}`;
export const until = (condition) => vi.waitFor(condition, { timeout: 60_000, interval: 20 });
