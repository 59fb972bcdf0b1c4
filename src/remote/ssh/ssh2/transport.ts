import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import ssh2, { type Algorithms, type ServerHostKeyAlgorithm } from 'ssh2';
import { hasCode } from '../../../base/errors/error.js';
import { noCommonAlgorithm, timedOut, closedBeforeGreeting, unreachable } from '../failures.js';
import { isOutOfFiles } from '../files.js';
import type { Offer } from '../keys/keyring.js';
import { PublicKey } from '../keys/public-key.js';
import type { ConnectAttempt, Transport } from '../transport.js';
import { onAbort, Watchdog } from '../waiting.js';
import { Ssh2Link } from './link.js';
import { Login } from './login.js';
import { gatherWrites, greetAtOnce, patchLogin } from './patches.js';

/** No SHA-1 and no CBC. ssh2's own order of ciphers suits the processor: AES-GCM first where that has AES. */
const ALGORITHMS = {
  kex: [
    'curve25519-sha256',
    'curve25519-sha256@libssh.org',
    'ecdh-sha2-nistp256',
    'ecdh-sha2-nistp384',
    'ecdh-sha2-nistp521',
    'diffie-hellman-group14-sha256',
    'diffie-hellman-group16-sha512',
    'diffie-hellman-group18-sha512',
    'diffie-hellman-group-exchange-sha256',
  ],
  hmac: ['hmac-sha2-256-etm@openssh.com', 'hmac-sha2-512-etm@openssh.com', 'hmac-sha2-256', 'hmac-sha2-512'],
} satisfies Algorithms;
/** Dropbear closes the connection without a message when too many keys were wrong. */
const MANY_REFUSALS = 3;
const SOCKET_PROBLEMS: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  EHOSTUNREACH: 'there is no route to it',
  ENETUNREACH: 'there is no route to its network',
  ENOTFOUND: 'its name does not resolve',
  EAI_AGAIN: 'its name does not resolve',
  ETIMEDOUT: 'it does not answer',
};

export const ssh2Transport: Transport = {
  logIn: handshake,
  async fetchHostKey(attempt) {
    const link = await handshake(attempt, undefined);
    link.close();
    return link.hostKey;
  },
};

/** Connects and logs in. Without an offer, it stops once the server has proved its key. */
function handshake(attempt: ConnectAttempt, offer: Offer | undefined): Promise<Ssh2Link> {
  const { route, check, signal } = attempt;
  return new Promise((resolve, reject) => {
    const client = new ssh2.Client();
    const watchdog = new Watchdog();
    let socket: Duplex | undefined;
    let hostKey: PublicKey | undefined;
    let firstWords = '';
    let isSettled = false;

    const settle = (): void => {
      isSettled = true;
      watchdog.stop();
      stopListening();
    };
    const fail = (error: Error): void => {
      settle();
      reject(error);
      socket?.destroy();
    };
    const succeed = (): void => {
      settle();
      if (socket && hostKey) resolve(new Ssh2Link(route, client, socket, hostKey));
    };
    const watch = (): void => {
      if (!isSettled) watchdog.start(route.timeoutSeconds * 1000, () => fail(timedOut(route)));
    };
    const stopListening = onAbort(signal, () => fail(signal.reason as Error));
    const waitFor = (signature: Promise<Buffer>): Promise<Buffer> => {
      watchdog.stop();
      return signature.finally(watch);
    };
    const login = offer && new Login(route, offer, { fail, waitFor });

    const explain = (error?: Error): Error => {
      if (error && isOutOfFiles(error)) return error;
      if (error && /no matching/i.test(error.message)) return noCommonAlgorithm(route, error.message);
      const refusals = login?.refusedCount ?? 0;
      const wasLastTry = error ? /too many authentication/i.test(error.message) : refusals >= MANY_REFUSALS;
      if (login && wasLastTry) {
        return login.refusal('It allows no more tries. Name the right key with `ssh.key`.');
      }
      const wasClosed = !error || hasCode(error, 'ECONNRESET', 'EPIPE') || /before handshake/.test(error.message);
      if (wasClosed && !firstWords.includes('SSH-')) return closedBeforeGreeting(route, firstWords);
      const code = error && 'code' in error ? String(error.code) : '';
      return unreachable(route, SOCKET_PROBLEMS[code] ?? error?.message ?? 'it closed the connection during the login');
    };

    // These listeners are never removed: one failure can emit several errors, also after the work is done.
    client.on('error', (error) => {
      // After a key that could not sign, ssh2 goes on to the next.
      if (error.level !== 'agent') fail(explain(error));
    });
    client.on('end', () => fail(explain())).on('close', () => fail(explain()));
    client.once('connect', () => attempt.onConnected());
    if (login) client.once('ready', () => login.succeeded()).once('ready', succeed);
    else client.once('handshake', succeed);

    // This must return a boolean, since ssh2 would treat a promise as acceptance.
    const hostVerifier = (blob: Buffer): boolean => {
      const key = new PublicKey(Buffer.from(blob));
      if (hostKey) return key.text === hostKey.text;
      const refusal = check.refusal(key);
      if (refusal) fail(refusal);
      else hostKey = key;
      return refusal === undefined;
    };

    const start = (opened: Duplex): void => {
      socket = opened;
      if (isSettled) {
        opened.destroy();
        return;
      }
      client.connect({
        sock: opened,
        username: route.user,
        algorithms: { ...ALGORITHMS, serverHostKey: check.algorithms() as ServerHostKeyAlgorithm[] },
        hostVerifier,
        authHandler: () => login?.next() ?? false,
        // Watchdogs replace ssh2's timeouts, which also count the time when this process is busy.
        readyTimeout: 0,
        keepaliveInterval: route.keepaliveSeconds * 1000,
        keepaliveCountMax: Infinity,
      });
      gatherWrites(client, opened);
      greetAtOnce(client);
      if (login) patchLogin(client, login);
      opened.once('data', (chunk: Buffer) => (firstWords = chunk.toString()));
    };

    watch();
    const { host, port, family } = route;
    if (attempt.bastion) attempt.bastion.forward(host, port).then(start).catch(fail);
    else start(connect({ host, port, family, noDelay: true }));
  });
}
