import { fingerprintOfKey, WireReader } from '../../../base/text/ssh-wire.js';
import { unlessThrows } from '../../../base/errors/error.js';

export class PublicKey {
  readonly type: string;
  /** `TYPE BASE64`, as in authorized_keys. Equal keys have equal text. */
  readonly text: string;

  /** Throws if the bytes do not start with a type. */
  constructor(readonly blob: Buffer) {
    this.type = new WireReader(blob).text();
    this.text = `${this.type} ${blob.toString('base64')}`;
  }

  /** Reads `TYPE BASE64 [COMMENT]`. */
  static parse(text: string): PublicKey | undefined {
    const [type, base64 = ''] = text.trim().split(/\s+/);
    const key = unlessThrows(() => new PublicKey(Buffer.from(base64, 'base64')));
    return key?.text === `${type} ${base64}` ? key : undefined;
  }

  get fingerprint(): string {
    return fingerprintOfKey(this);
  }

  /** False for certificates and FIDO keys, which need the system's ssh. */
  get isPlain(): boolean {
    return /^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)$/.test(this.type);
  }
}

/** In the form that `PublicKey.fingerprint` has. Undefined for anything but a SHA256 fingerprint. */
export function parseFingerprint(text: string): string | undefined {
  const digest = /^(?:SHA256:)?([A-Za-z0-9+/]{43})=?$/i.exec(text.trim())?.[1];
  return digest && `SHA256:${digest}`;
}
