// DNS messages. dns-packet reads and writes their fields, but not whole updates: it lacks the class NONE and empty data.
import { randomInt } from 'node:crypto';
import codecs from 'dns-packet';
import types from 'dns-packet/types.js';
import { canonicalHost } from '../../src/providers/dns/names.js';
import { checkedName, decodeValue } from './values.js';

export const CLASS = { IN: 1, NONE: 254, ANY: 255 } as const;

const UPDATE_FLAGS = 5 << 11;
const AUTHORITATIVE = 1 << 10;
const HEADER_BYTES = 12;
const STATUSES = 'NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE'.split(' ');

export interface WireRecord {
  /** Whole, in lower case, with no final dot. */
  name: string;
  type: string;
  class: number;
  ttl?: number;
  data?: Buffer;
}

export interface ReadRecord extends Required<WireRecord> {
  value: string;
  /** Where it starts in its message. */
  offset: number;
}

export interface Reply {
  bytes: Buffer;
  /** Such as NOERROR or REFUSED. */
  status: string;
  isAuthoritative: boolean;
  answers: ReadRecord[];
  signature: ReadRecord | undefined;
}

export function query(name: string, type: 'SOA' | 'AXFR'): Buffer {
  return Buffer.concat([shorts(randomInt(0x10000), 0, 1, 0, 0, 0), question(name, type)]);
}

export function update(zone: string, prerequisites: WireRecord[], changes: WireRecord[]): Buffer {
  const header = shorts(randomInt(0x10000), UPDATE_FLAGS, 1, prerequisites.length, changes.length, 0);
  return Buffer.concat([header, question(zone, 'SOA'), ...[...prerequisites, ...changes].map(encodeRecord)]);
}

export function encodeRecord({ name, type, class: klass, ttl = 0, data = Buffer.alloc(0) }: WireRecord): Buffer {
  return Buffer.concat([encodeName(name), shorts(types.toType(type), klass, ttl >>> 16, ttl, data.length), data]);
}

export function encodeName(name: string): Buffer {
  return codecs.name.encode(checkedName(name));
}

/** Gives the name, and the offset that follows it. */
export function decodeName(bytes: Buffer, offset: number): [string, number] {
  const name = codecs.name.decode(bytes, offset);
  return [canonicalHost(name), offset + codecs.name.decode.bytes];
}

/** The low 16 bits of each number. */
export function shorts(...numbers: number[]): Buffer {
  return Buffer.from(numbers.flatMap((number) => [number >> 8, number]));
}

export function decodeReply(bytes: Buffer): Reply {
  const [flags, questions, answers] = [bytes.readUInt16BE(2), bytes.readUInt16BE(4), bytes.readUInt16BE(6)];
  const count = answers + bytes.readUInt16BE(8) + bytes.readUInt16BE(10);
  let offset = HEADER_BYTES;
  for (let index = 0; index < questions; index++) offset = decodeName(bytes, offset)[1] + 4;
  const records: ReadRecord[] = [];
  while (records.length < count) {
    const [name, at] = decodeName(bytes, offset);
    const type = types.toString(bytes.readUInt16BE(at));
    const [klass, ttl] = [bytes.readUInt16BE(at + 2), bytes.readUInt32BE(at + 4)];
    // A refusal may repeat the records of an update, and those can be without data.
    const length = bytes.readUInt16BE(at + 8);
    const content = length > 0 ? decodeValue(type, bytes, at + 8) : { value: '', data: Buffer.alloc(0) };
    records.push({ name, type, class: klass, ttl, offset, ...content });
    offset = at + 10 + length;
  }
  return {
    bytes,
    status: STATUSES[flags & 15] ?? `status ${flags & 15}`,
    isAuthoritative: (flags & AUTHORITATIVE) !== 0,
    answers: records.slice(0, answers),
    signature: records.at(-1)?.type === 'TSIG' ? records.at(-1) : undefined,
  };
}

function question(name: string, type: string): Buffer {
  return Buffer.concat([encodeName(name), shorts(types.toType(type), CLASS.IN)]);
}
