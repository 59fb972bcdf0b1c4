// Generates Ed25519 keys. ssh2's generator is not used: it loses the leading zero byte of one public key in 256, and is slow to load.
import { generateKeyPairSync } from 'node:crypto';
import { strings, uint32 } from '../base/text/ssh-wire.js';

const TYPE = 'ssh-ed25519';
const BLOCK_BYTES = 8;

/** Both halves in OpenSSH's formats. */
export interface KeyPair {
  public: string;
  private: string;
}

export function generateKeyPair(): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { type: 'spki', format: 'der' },
    privateKeyEncoding: { type: 'pkcs8', format: 'der' },
  });
  // Both encodings end with the 32 raw bytes.
  const point = publicKey.subarray(-32);
  const seed = privateKey.subarray(-32);
  const blob = strings(TYPE, point);

  // The two check numbers only detect a wrong passphrase, and there is none.
  const secret = Buffer.concat([uint32(0), uint32(0), strings(TYPE, point, Buffer.concat([seed, point]), '')]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, -secret.length & (BLOCK_BYTES - 1));
  const file = Buffer.concat([
    Buffer.from('openssh-key-v1\0'),
    strings('none', 'none', ''),
    uint32(1),
    strings(blob, Buffer.concat([secret, padding])),
  ]);
  const lines = file.toString('base64').replace(/.{1,70}/g, '$&\n');
  return {
    public: `${TYPE} ${blob.toString('base64')}`,
    private: `-----BEGIN OPENSSH PRIVATE KEY-----\n${lines}-----END OPENSSH PRIVATE KEY-----\n`,
  };
}
