import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { ProvisioningError } from '../../../base/errors/error.js';
import { hostKeyRevoked, hostKeyNotTrusted } from '../host-keys/check.js';
import { KeyIsLocked } from '../keys/identity.js';
import type { Offer } from '../keys/keyring.js';
import { PublicKey } from '../keys/public-key.js';
import type { ConnectAttempt, Link, Transport } from '../transport.js';
import { agentIn, knownHostsIn, loginArguments, probeArguments } from './arguments.js';
import { diagnose } from './diagnosis.js';
import { serveKeys } from './key-server.js';
import { OpensshLink } from './link.js';
import { inFolder, startMaster } from './master.js';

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
    throw hostKeyNotTrusted(attempt.route, key.fingerprint);
  },
  fetchHostKey,
};

async function fetchHostKey(attempt: ConnectAttempt): Promise<PublicKey> {
  const { master, written } = await inFolder(async (folder) => {
    // Open the file now and read it through the descriptor, since the folder is removed as soon as ssh ends.
    const file = openSync(knownHostsIn(folder), 'w+');
    try {
      const master = await startMaster(attempt, folder, probeArguments(attempt, folder));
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
    const stopServing = await serveKeys(agentIn(folder), route, offer, (identity) => (locked = identity));
    try {
      const master = await startMaster(attempt, folder, loginArguments(attempt, folder, offer));
      if (master.hasLoggedIn) return new OpensshLink(route, folder, master, fetched);
      if (/^Host key verification failed/m.test(master.log)) return master.log;
      const failure = diagnose(attempt, master.log, offer);
      throw locked && failure.code === 'ssh_login_refused' ? new KeyIsLocked(locked) : failure;
    } finally {
      stopServing();
    }
  });
}
