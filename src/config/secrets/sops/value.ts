import { isUtf8 } from 'node:buffer';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Scalar } from './tree.js';

const ENVELOPE =
  /^ENC\[AES256_GCM,data:([\w+/=]*),iv:([\w+/=]+),tag:([\w+/=]+),type:(str|int|float|bool|bytes|time|comment)\]$/;
const TAG_BYTES = 16;

/** A Buffer is data that is not text. */
export type Plain = Scalar | Buffer;

export interface Decrypted {
  value: Plain;
  /** What the MAC covers. */
  bytes: Buffer;
}

export const looksEncrypted = (stored: Scalar): boolean =>
  typeof stored === 'string' && stored.startsWith('ENC[AES256_GCM,');

/** Undefined for a value that is malformed, was changed, or belongs under other keys. */
export function decryptValue(stored: string, dataKey: Uint8Array, associatedData: string): Decrypted | undefined {
  const [, data = '', iv = '', tag = '', type] = ENVELOPE.exec(stored) ?? [];
  if (!type) return undefined;
  let bytes: Buffer;
  try {
    const decipher = createDecipheriv('aes-256-gcm', dataKey, Buffer.from(iv, 'base64'), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(associatedData)).setAuthTag(Buffer.from(tag, 'base64'));
    bytes = Buffer.concat([decipher.update(data, 'base64'), decipher.final()]);
  } catch {
    return undefined;
  }
  const value = isUtf8(bytes) ? typed(bytes.toString(), type) : bytes;
  return value === undefined ? undefined : { value, bytes };
}

const TYPE_NAMES: Record<string, string> = { string: 'str', bigint: 'int', number: 'float', boolean: 'bool' };

export function encryptValue(value: Scalar, dataKey: Uint8Array, associatedData: string, isComment = false): string {
  const iv = randomBytes(32);
  const cipher = createCipheriv('aes-256-gcm', dataKey, iv).setAAD(Buffer.from(associatedData));
  const data = Buffer.concat([cipher.update(sopsText(value)), cipher.final()]);
  const [data64, iv64, tag64] = [data, iv, cipher.getAuthTag()].map((bytes) => bytes.toString('base64'));
  return `ENC[AES256_GCM,data:${data64},iv:${iv64},tag:${tag64},type:${isComment ? 'comment' : TYPE_NAMES[typeof value]}]`;
}

/** Converts text to its declared type only if it fits exactly, since the MAC does not cover types. `007` is not 7. */
function typed(text: string, type: string): Scalar | undefined {
  switch (type) {
    case 'int':
      return /^(0|-?[1-9]\d*)$/.test(text) ? BigInt(text) : undefined;
    case 'float':
      if (/^([+-]Inf|NaN)$/.test(text)) return Number(text.replace('Inf', 'Infinity'));
      return /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? Number(text) : undefined;
    case 'bool':
      return text === 'True' || text === 'False' ? text === 'True' : undefined;
    default:
      return text;
  }
}

/** A value as SOPS spells it for the MAC. */
export function sopsText(value: Scalar): string {
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  return typeof value === 'number' ? withoutExponent(value) : String(value ?? '');
}

function withoutExponent(value: number): string {
  if (Number.isNaN(value)) return 'NaN';
  if (!Number.isFinite(value)) return value > 0 ? '+Inf' : '-Inf';
  const sign = value < 0 || Object.is(value, -0) ? '-' : '';
  const [mantissa = '', exponent] = String(Math.abs(value)).split('e');
  if (exponent === undefined) return sign + mantissa;
  const digits = mantissa.replace('.', '');
  const power = Number(exponent);
  return sign + (power > 0 ? digits.padEnd(power + 1, '0') : `0.${'0'.repeat(-power - 1)}${digits}`);
}
