import { ProvisioningError } from '../../../base/errors/error.js';
import { CHANGED_HINT, decryptFile, encryptedLeaves, type Plaintexts, type SopsFile } from './file.js';
import type { Identities } from './identities.js';
import type { AgeEntry } from './metadata.js';
import { parse } from './parse.js';
import { invalid, isLeaf, subtree } from './tree.js';

const SOPS_FOUND_NO_KEY = 128;

interface DataKey {
  dataKey: Uint8Array;
  /** Whose key has opened it. */
  recipient: string;
}

/** Why no age key opens a file, and the kinds of key that the sops program could still try. */
interface Locked {
  hints: string[];
  otherKeys: Set<string>;
}

async function searchAgeKeys(file: SopsFile, identities: Identities, offline: boolean): Promise<DataKey | Locked> {
  const { age } = file.metadata;
  const otherKeys = new Set(file.metadata.otherKeys);
  const recipients = age.map(({ recipient }) => recipient);
  if (age.length + otherKeys.size === 0)
    throw invalid(`${file.path} names no key that opens it`, undefined, CHANGED_HINT);
  if (age.length === 0) return { hints: [], otherKeys };

  const looked = new Set<string>();
  for await (const found of identities.search(recipients, offline)) {
    for (const identity of found.identities) {
      if (identity.startsWith('AGE-PLUGIN-')) otherKeys.add('an age plugin');
      const opened = await openDataKey(file, age, identity);
      if (opened) return opened;
    }
    looked.add(`${found.place} (${found.whyEmpty ?? 'no key that fits'})`);
  }
  return { hints: [`It is encrypted for ${recipients.join(', ')}. Looked in: ${[...looked].join('; ')}.`], otherKeys };
}

function lockedError(file: SopsFile, hints: (string | undefined)[], details?: string[]): ProvisioningError {
  const hint = hints.join(' ').trim();
  return new ProvisioningError('secret_locked', `There is no key at hand for ${file.path}`, { hint, details });
}

/** For changing a file, which takes an age key. */
export async function findDataKey(file: SopsFile, identities: Identities): Promise<DataKey> {
  const found = await searchAgeKeys(file, identities, false);
  if ('dataKey' in found) return found;
  const others = [...found.otherKeys].join(' or ');
  throw lockedError(file, [...found.hints, others && `To use ${others}, change the file with sops.`]);
}

/** Decrypts a file with age in this process if it can, and otherwise through the sops program. */
export async function unlockFile(file: SopsFile, identities: Identities, offline: boolean): Promise<Plaintexts> {
  const found = await searchAgeKeys(file, identities, offline);
  if ('dataKey' in found) return decryptFile(file, found.dataKey);
  const { hints, otherKeys } = found;
  const locked = (hint?: string, details?: string[]): Error => lockedError(file, [...hints, hint], details);
  if (otherKeys.size === 0) throw locked();
  const needsSops = `Using ${[...otherKeys].join(' or ')} takes the sops program`;
  if (offline) throw locked(`${needsSops}, which is not run offline.`);

  const { execa } = await import('execa');
  const args = ['--decrypt', '--input-type', file.format, '--output-type', 'json', '--', file.path];
  const { code, exitCode, signal, stdout, stderr } = await execa('sops', args, { reject: false, stdin: 'ignore' });
  if (exitCode === 0) return fromDecrypted(file, stdout);
  if (exitCode === undefined)
    throw locked(`${needsSops}, which ${code === 'ENOENT' ? 'is not on PATH' : `failed (${code ?? signal})`}.`);
  if (exitCode === SOPS_FOUND_NO_KEY)
    throw locked(`${needsSops}, which found no key.`, stderr.split('\n').filter(Boolean));
  // Leave out what sops printed for any other failure, since it may quote a value.
  const hint = `\`sops decrypt\` says why. ${CHANGED_HINT}`;
  throw invalid(`sops refused ${file.path} with exit status ${exitCode}`, undefined, hint);
}

async function openDataKey(file: SopsFile, entries: AgeEntry[], identity: string): Promise<DataKey | undefined> {
  const { Decrypter, armor, identityToRecipient } = await import('age-encryption');
  const decrypter = new Decrypter();
  let own: string;
  try {
    decrypter.addIdentity(identity);
    own = await identityToRecipient(identity);
  } catch {
    // Skip a malformed key, since the next one may fit.
    return undefined;
  }
  const entry = entries.find(({ recipient }) => recipient === own);
  try {
    return entry && { dataKey: await decrypter.decrypt(armor.decode(entry.enc)), recipient: own };
  } catch {
    throw invalid(`The data key for ${own} in ${file.path} is damaged`, undefined, CHANGED_HINT);
  }
}

function fromDecrypted(file: SopsFile, json: string): Plaintexts {
  const { values } = parse(`The decrypted ${file.path}`, json, 'json');
  return new Map(
    encryptedLeaves(file).map(([leaf, path]) => {
      const plain = subtree(values, path);
      if (!plain || !isLeaf(plain))
        throw invalid(`sops gave no value for ${path.join('.')} in ${file.path}`, leaf.position);
      return [leaf, plain.stored];
    }),
  );
}
