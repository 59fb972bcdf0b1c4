import { createHash } from 'node:crypto';
import { isIPv4 } from 'node:net';

const USUAL_PREFIX = 24;
const SHORTEST_PREFIX = 8;
const LONGEST_PREFIX = 29;

/** An IPv4 network. */
export class Range {
  private readonly first: number;
  private readonly size: number;

  private constructor(
    address: string,
    private readonly prefix: number,
  ) {
    this.size = 2 ** (32 - prefix);
    this.first = toNumber(address) - (toNumber(address) % this.size);
  }

  /** Undefined unless it reads like 10.0.0.0/24, with room for servers. */
  static parse(text: string): Range | undefined {
    const [, address = '', prefix] = /^(.*)\/(\d+)$/.exec(text) ?? [];
    const fits = Number(prefix) >= SHORTEST_PREFIX && Number(prefix) <= LONGEST_PREFIX;
    return isIPv4(address) && fits ? new Range(address, Number(prefix)) : undefined;
  }

  /** The smallest range of a /24 or more in which all of these can be servers. */
  static around(addresses: string[]): Range | undefined {
    for (let prefix = USUAL_PREFIX; addresses[0] && prefix >= SHORTEST_PREFIX; prefix--) {
      const range = new Range(addresses[0], prefix);
      if (addresses.every((address) => range.holds(address))) return range;
    }
    return undefined;
  }

  /** Ranges to try where the settings ask for none. Each seed starts elsewhere. */
  static candidates(seed: string, count: number): Range[] {
    return Array.from({ length: count }, (_, n) => new Range(`10.213.${(hash(seed) + n) % 256}.0`, USUAL_PREFIX));
  }

  /** False also for the network's own address and its broadcast address. */
  holds(address: string): boolean {
    return isIPv4(address) && toNumber(address) > this.first && toNumber(address) < this.first + this.size - 1;
  }

  /** The lowest address that is not taken. */
  firstFree(taken: Set<string | undefined>): string | undefined {
    return this.freeFrom(0, taken);
  }

  /** A free address that depends on the seed, so that two concurrent runs rarely choose the same one. */
  someFree(seed: string, taken: Set<string | undefined>): string | undefined {
    // People number their servers from the bottom, so start in the upper half.
    return this.freeFrom(this.size / 2 + (hash(seed) % (this.size / 4)), taken);
  }

  toString(): string {
    return `${toAddress(this.first)}/${this.prefix}`;
  }

  private freeFrom(start: number, taken: Set<string | undefined>): string | undefined {
    for (let step = 0; step < this.size; step++) {
      const address = toAddress(this.first + ((start + step) % this.size));
      if (this.holds(address) && !taken.has(address)) return address;
    }
    return undefined;
  }
}

const toNumber = (address: string): number => address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);

const toAddress = (value: number): string => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');

const hash = (text: string): number => createHash('sha256').update(text).digest().readUInt32BE();
