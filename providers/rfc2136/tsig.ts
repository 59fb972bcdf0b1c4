// Signs a request and verifies its replies, as RFC 8945 says.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { CLASS, decodeName, encodeName, encodeRecord, shorts, type Reply } from './message.js';

/** By how many seconds the two clocks may differ. */
export const FUDGE = 300;

const ERRORS: Record<number, string> = { 16: 'BADSIG', 17: 'BADKEY', 18: 'BADTIME', 22: 'BADTRUNC' };
const MOST_UNSIGNED = 99;
const ADDITIONAL_COUNT_AT = 10;

export interface Key {
  name: string;
  algorithm: string;
  secret: Buffer;
}

interface Signature {
  /** When it was signed, in six bytes, and the fudge in two. */
  timers: Buffer;
  mac: Buffer;
  originalId: Buffer;
  /** The error, and the length and bytes of the "other data". */
  tail: Buffer;
}

/** One request and the messages that answer it. Each signature covers the one before, so none fits another request. */
export class SignedExchange {
  readonly request: Buffer;
  private lastMac: Buffer;
  private unsigned: Buffer[] = [];
  private isFirst = true;

  constructor(
    private readonly key: Key,
    message: Buffer,
    nowMs: number,
  ) {
    const timers = Buffer.alloc(8);
    timers.writeUIntBE(Math.floor(nowMs / 1000), 0, 6);
    timers.writeUInt16BE(FUDGE, 6);
    const tail = shorts(0, 0);
    const mac = this.digest([message, ...this.variables(timers, tail)]);
    const id = message.subarray(0, 2);
    const data = Buffer.concat([encodeName(key.algorithm), timers, shorts(mac.length), mac, id, tail]);
    this.request = Buffer.concat([message, encodeRecord({ name: key.name, type: 'TSIG', class: CLASS.ANY, data })]);
    this.request.writeUInt16BE(1, ADDITIONAL_COUNT_AT);
    this.lastMac = mac;
  }

  /** Takes each message in turn. Only those in the middle of a transfer may come unsigned: a later one covers them. */
  verify({ bytes, signature: record }: Reply, isLast: boolean): boolean {
    if (!record) return !this.isFirst && !isLast && this.unsigned.push(bytes) <= MOST_UNSIGNED;
    const { timers, mac, originalId, tail } = readSignature(record.data);
    const message = Buffer.concat([originalId, bytes.subarray(2, record.offset)]);
    message.writeUInt16BE((bytes.readUInt16BE(ADDITIONAL_COUNT_AT) - 1) & 0xffff, ADDITIONAL_COUNT_AT);
    const variables = this.isFirst ? this.variables(timers, tail) : [timers];
    const expected = this.digest([shorts(this.lastMac.length), this.lastMac, ...this.unsigned, message, ...variables]);
    this.lastMac = expected;
    this.unsigned = [];
    this.isFirst = false;
    return mac.length === expected.length && timingSafeEqual(mac, expected);
  }

  private variables(timers: Buffer, tail: Buffer): Buffer[] {
    return [encodeName(this.key.name), shorts(CLASS.ANY, 0, 0), encodeName(this.key.algorithm), timers, tail];
  }

  private digest(parts: Buffer[]): Buffer {
    return createHmac(this.key.algorithm.replace('hmac-', ''), this.key.secret).update(Buffer.concat(parts)).digest();
  }
}

/** What the server has against the request's signature. With BADTIME it tells its own time. */
export function signatureError(reply: Reply): { error: string; serverTimeMs?: number } | undefined {
  if (!reply.signature) return undefined;
  const { tail } = readSignature(reply.signature.data);
  const code = tail.readUInt16BE(0);
  if (code === 0) return undefined;
  return {
    error: ERRORS[code] ?? `TSIG error ${code}`,
    serverTimeMs: tail.length === 10 ? tail.readUIntBE(4, 6) * 1000 : undefined,
  };
}

function readSignature(data: Buffer): Signature {
  const [, start] = decodeName(data, 0);
  const macEnd = start + 10 + data.readUInt16BE(start + 8);
  return {
    timers: data.subarray(start, start + 8),
    mac: data.subarray(start + 10, macEnd),
    originalId: data.subarray(macEnd, macEnd + 2),
    tail: data.subarray(macEnd + 2),
  };
}
