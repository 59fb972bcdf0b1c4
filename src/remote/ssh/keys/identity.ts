import type { LimitFunction } from 'p-limit';
import { ProvisioningError } from '../../../base/errors/error.js';
import type { Operator } from '../../../base/operator.js';
import { inspectKey, openKey, type PrivateKey, type RsaHash } from './private-key.js';
import { PublicKey } from './public-key.js';

const PASSPHRASE_TRIES = 3;

export interface LoginKey {
  label: string;
  /** A `device` is a FIDO key's file, which only the system's ssh can use. */
  heldBy: 'process' | 'agent' | 'device';
  /** Some encrypted keys do not show it until they are unlocked. */
  publicKey: PublicKey | undefined;
  file?: string;
  /** Present until the key can sign. It may ask the operator, and remembers a failure. */
  unlock?: () => Promise<void>;
  sign(data: Buffer, hash: RsaHash): Promise<Buffer> | Buffer;
}

/** Ends a login that needs an encrypted key. The passphrase is asked for afterwards, since a server would time out. */
export class KeyIsLocked extends Error {
  constructor(readonly identity: LoginKey) {
    super(`${identity.label} is locked`);
  }
}

export interface KeySource {
  label: string;
  text: string;
  file?: string;
  /** From the `.pub` file beside it. */
  publicKey?: PublicKey;
  passphrase?: string;
}

/** A key from a file or from text. `oneAtATime` keeps two passphrase prompts from sharing the terminal. */
export function storedIdentity(source: KeySource, operator: Operator, oneAtATime: LimitFunction): LoginKey {
  const { label, text, file } = source;
  const { isEncrypted, publicKey = source.publicKey } = inspectKey(text);
  let key: PrivateKey | undefined;
  const identity: LoginKey = {
    label,
    file,
    publicKey,
    heldBy: 'process',
    sign(data, hash) {
      if (key === undefined) throw new Error('the key is locked');
      return key.sign(data, hash);
    },
  };
  const adopt = (opened: PrivateKey): void => {
    key = opened;
    identity.publicKey = opened.publicKey;
    identity.unlock = undefined;
  };

  if (publicKey?.type.startsWith('sk-') && !PublicKey.parse(text)) {
    if (file !== undefined && !isEncrypted) return { ...identity, heldBy: 'device' };
    throw keyUnusable(`${label} is a FIDO key that has a passphrase or is not in a file`, 'Load it with `ssh-add`.');
  }
  if (isEncrypted) {
    let unlocking: Promise<void> | undefined;
    identity.unlock = () => {
      unlocking ??= oneAtATime(() => decrypt(source, operator)).then(adopt);
      return unlocking;
    };
  } else {
    adopt(openKey(text) ?? notAKey(source));
  }
  return identity;
}

async function decrypt({ label, text, passphrase }: KeySource, operator: Operator): Promise<PrivateKey> {
  const hint = 'Load the key with `ssh-add`, or give its passphrase as `ssh.passphrase`.';
  for (let attempt = 1; attempt <= PASSPHRASE_TRIES; attempt++) {
    const question = `${attempt > 1 ? 'That was wrong. ' : ''}Passphrase for ${label}: `;
    const answer = passphrase ?? (await operator.askSecret(question));
    if (!answer) throw keyUnusable(`${label} is encrypted, and no passphrase was given`, hint);
    operator.mask(answer);
    const key = openKey(text, answer);
    if (key !== undefined) return key;
    if (passphrase !== undefined) break;
  }
  throw keyUnusable(`The passphrase for ${label} is wrong`, hint);
}

function notAKey({ label, text }: KeySource): never {
  if (PublicKey.parse(text)) {
    throw keyUnusable(`${label} is a public key, and no agent holds its private half`, 'Give the private key instead.');
  }
  const hint = 'It must be a whole Ed25519, ECDSA or RSA key, with its BEGIN and END lines.';
  throw keyUnusable(`${label} is not a private key, or is damaged`, hint);
}

export function keyUnusable(message: string, hint: string, details?: string[]): ProvisioningError {
  return new ProvisioningError('ssh_key_unusable', message, { hint, details });
}
