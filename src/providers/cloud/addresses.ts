import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** A block of addresses, as numbers. */
export interface Range {
  family: 4 | 6;
  first: bigint;
  last: bigint;
  prefix: number;
  /** False if the text named an address inside the block, not its start. */
  aligned: boolean;
}

const BITS = { 4: 32, 6: 128 };

/** `10.0.0.0/24`, `::/0` or one address. */
export function parseRange(text: string): Range | undefined {
  const [, address = '', length] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const family = isIP(address);
  if (family !== 4 && family !== 6) return undefined;
  const prefix = Number(length ?? BITS[family]);
  if (prefix > BITS[family]) return undefined;
  const value = BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);
  const size = 1n << BigInt(BITS[family] - prefix);
  const first = value - (value % size);
  return { family, first, last: first + size - 1n, prefix, aligned: first === value };
}

export function formatAddress(value: bigint, family: 4 | 6 = 4): string {
  const bytes = Buffer.from(value.toString(16).padStart(BITS[family] / 4, '0'), 'hex');
  return ipaddr.fromByteArray([...bytes]).toString();
}

export function formatRange({ first, family, prefix }: Range): string {
  return `${formatAddress(first, family)}/${prefix}`;
}

export function contains(outer: string, inner: string): boolean {
  const big = parseRange(outer);
  const small = parseRange(inner);
  return !!big && big.family === small?.family && big.first <= small.first && small.last <= big.last;
}

/** The block from `start` to `end` with its prefix, or both ends where they make no such block. */
export function rangeBetween(start: string, end: string): string {
  const low = parseRange(start);
  const high = parseRange(end);
  if (!low || !high) return `${start}-${end}`;
  const hostBits = (high.first - low.first + 1n).toString(2).length - 1;
  const block = parseRange(`${start}/${BITS[low.family] - hostBits}`);
  return block?.aligned && block.last === high.first ? formatRange(block) : `${start}-${end}`;
}

export function overlaps(one: string, other: string): boolean {
  return contains(one, other) || contains(other, one);
}
