import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { ProvisioningError } from '../../../base/errors/error.js';
import { timedOut } from '../failures.js';
import { hostKeyRevoked, hostKeyNotTrusted } from '../host-keys/check.js';
import { KeyIsLocked } from '../keys/identity.js';
import type { Offer } from '../keys/keyring.js';
import { PublicKey } from '../keys/public-key.js';
import type { ConnectAttempt, Link, Transport } from '../transport.js';
import { unlessAborted, Watchdog } from '../waiting.js';
import { agentIn, knownHostsIn, loginArguments, probeArguments } from './arguments.js';
import { diagnose, isHostKeyFailure } from './diagnosis.js';
import { serveKeys } from './key-server.js';
import { OpensshLink } from './link.js';
import { privateFolder, startMaster, type Master } from './master.js';

/** ssh's own time limit ends with the handshake. The login may then wait for someone to touch a key. */
const LOGIN_SECONDS = 120;

/** ssh cannot ask us about a host key, so it gets a list. A key that is not on it is fetched and checked first. */
export const opensshTransport: Transport = {
  async logIn(attempt, offer) {
    const { trusted, authorities } = attempt.check.known;
    const hasKeys = trusted.some(({ key }) => key) || authorities.length > 0;
    const first = hasKeys ? await logInTrusting(attempt, offer) : '';
    if (typeof first !== 'string') return first;
    const key = await fetchHostKey(attempt).catch((error: unknown) => {
      const reasons = first.match(/^Certificate invalid: [ -~]*/gm);
      throw reasons && error instanceof ProvisioningError ? error.with({ details: reasons }) : error;
    });
    const second = await logInTrusting(attempt, offer, key);
    if (typeof second !== 'string') return second;
    if (/revoked/i.test(second)) throw hostKeyRevoked(attempt.route, key.fingerprint, 'RevokedHostKeys');
    throw hostKeyNotTrusted(attempt.route, key.fingerprint, []);
  },
  fetchHostKey,
};

async function fetchHostKey(attempt: ConnectAttempt): Promise<PublicKey> {
  const { master, written } = await inFolder(async (folder) => {
    // Open the file now and read it through the descriptor, since the folder is removed as soon as ssh ends.
    const file = openSync(knownHostsIn(folder), 'w+');
    try {
      const master = await startMaster(folder, probeArguments(attempt, folder));
      await waitForLogin(attempt, master);
      return { master, written: readFileSync(file, 'utf8') };
    } finally {
      closeSync(file);
    }
  });
  master.stop();
  const key = PublicKey.parse(written.replace(/^\S+/, ''));
  if (key === undefined) throw diagnose(attempt, master.log);
  const refusal = attempt.check.refusal(key);
  if (refusal) throw refusal;
  return key;
}

/** Logs in, trusting the `fetched` key, or else those on file. If the server shows another, the result is ssh's log. */
function logInTrusting(attempt: ConnectAttempt, offer: Offer, fetched?: PublicKey): Promise<Link | string> {
  const { route, check } = attempt;
  const keys = fetched ? [fetched] : check.known.trusted.flatMap(({ key }) => key ?? []);
  const lines = [
    ...keys.map((key) => `* ${key.text}\n`),
    ...check.known.authorities.map((key) => `@cert-authority * ${key.text}\n`),
    ...check.known.revoked.map(({ key }) => `@revoked * ${key?.text}\n`),
  ];
  return inFolder(async (folder) => {
    writeFileSync(knownHostsIn(folder), lines.join(''));
    let locked = offer.identities.find(({ publicKey }) => publicKey === undefined);
    const stopServing = await serveKeys({
      path: agentIn(folder),
      identities: offer.identities,
      upstream: route.agentSocket,
      onLocked: (identity) => (locked = identity),
    });
    try {
      const master = await startMaster(folder, loginArguments(attempt, folder, offer));
      if (await waitForLogin(attempt, master)) return new OpensshLink(route, folder, master, fetched);
      if (isHostKeyFailure(master.log)) return master.log;
      const failure = diagnose(attempt, master.log, offer);
      throw locked && failure.code === 'ssh_login_refused' ? new KeyIsLocked(locked) : failure;
    } finally {
      stopServing();
    }
  });
}

async function waitForLogin(attempt: ConnectAttempt, master: Master): Promise<boolean> {
  const { route, signal } = attempt;
  // ssh does not say when it has connected. Report it at once, so that the limit on handshakes also limits the processes.
  attempt.onConnected();
  const watchdog = new Watchdog();
  const expiry = new Promise<never>((_resolve, reject) => {
    watchdog.start((route.timeoutSeconds + LOGIN_SECONDS) * 1000, () => reject(timedOut(route)));
  });
  try {
    return await unlessAborted(Promise.race([master.loggedIn, expiry]), signal);
  } catch (error) {
    master.stop();
    throw error;
  } finally {
    watchdog.stop();
  }
}

/** Runs `work` with a new folder, and removes that if it fails. Otherwise the master removes it when it ends. */
async function inFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = privateFolder();
  try {
    return await work(folder);
  } catch (error) {
    // With no file descriptor left this may fail too, which must not hide the cause.
    await rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
    throw error;
  }
}
