import { createPrivateKey, sign, type KeyObject } from 'node:crypto';
import ssh2 from 'ssh2';
import { positive, strings, WireReader } from '../../../base/text/ssh-wire.js';
import { PublicKey } from './public-key.js';

const OPENSSH_ARMOUR = /^-----BEGIN OPENSSH PRIVATE KEY-----([^-]+)-----END OPENSSH PRIVATE KEY-----$/;
const OPENSSH_MAGIC = 'openssh-key-v1\0';
const HASH_BY_CURVE: Record<string, string> = { 'P-256': 'sha256', 'P-384': 'sha384', 'P-521': 'sha512' };

/** Which hash an RSA signature uses. Other keys have no choice. */
export type RsaHash = 'sha256' | 'sha512';

export interface PrivateKey {
  publicKey: PublicKey;
  /** The signature in SSH's form, without its algorithm's name. */
  sign(data: Buffer, hash: RsaHash): Buffer;
}

/** Repairs a key's text that has CRLF, indentation or `\n` written out, as editors and CI secret stores leave it. */
export function tidyKeyText(text: string): string {
  return text
    .replace(/(\\r)?\\n/g, '\n')
    .trim()
    .replace(/[ \t\r]*\n[ \t]*/g, '\n');
}

/** What a key's text tells without its passphrase. */
export function inspectKey(text: string): { isEncrypted: boolean; publicKey?: PublicKey } {
  const base64 = OPENSSH_ARMOUR.exec(text)?.[1];
  if (base64 === undefined)
    return { isEncrypted: /BEGIN ENCRYPTED|^Proc-Type: 4,ENCRYPTED|^Encryption: aes/m.test(text) };
  try {
    const reader = new WireReader(Buffer.from(base64, 'base64'), OPENSSH_MAGIC.length);
    const cipher = reader.text();
    // Skip the key derivation's name and options, and the number of keys.
    reader.text();
    reader.bytes();
    reader.uint32();
    return { isEncrypted: cipher !== 'none', publicKey: new PublicKey(reader.bytes()) };
  } catch {
    return { isEncrypted: false };
  }
}

/** Reads OpenSSH's format, PEM, PKCS#8 and PuTTY's. Undefined for a damaged key or a wrong passphrase. */
export function openKey(text: string, passphrase?: string): PrivateKey | undefined {
  try {
    if (/^-----BEGIN (?!OPENSSH)/m.test(text)) return fromKeyObject(createPrivateKey({ key: text, passphrase }));
    const parsed = ssh2.utils.parseKey(text, passphrase);
    return parsed instanceof Error ? undefined : fromKeyObject(createPrivateKey(parsed.getPrivatePEM()));
  } catch {
    return undefined;
  }
}

function fromKeyObject(key: KeyObject): PrivateKey | undefined {
  const { kty, crv = '', ...numbers } = key.export({ format: 'jwk' });
  const number = (name: 'e' | 'n' | 'x' | 'y'): Buffer => Buffer.from(numbers[name] ?? '', 'base64url');
  if (crv === 'Ed25519') {
    return { publicKey: new PublicKey(strings('ssh-ed25519', number('x'))), sign: (data) => sign(null, data, key) };
  }
  if (kty === 'RSA') {
    const blob = strings('ssh-rsa', positive(number('e')), positive(number('n')));
    return { publicKey: new PublicKey(blob), sign: (data, hash) => sign(hash, data, key) };
  }
  if (!(crv in HASH_BY_CURVE)) return undefined;
  const curve = crv.replace('P-', 'nistp');
  const point = Buffer.concat([Buffer.of(4), number('x'), number('y')]);
  return {
    publicKey: new PublicKey(strings(`ecdsa-sha2-${curve}`, curve, point)),
    sign(data) {
      const pair = sign(HASH_BY_CURVE[crv], data, { key, dsaEncoding: 'ieee-p1363' });
      return strings(positive(pair.subarray(0, pair.length / 2)), positive(pair.subarray(pair.length / 2)));
    },
  };
}
