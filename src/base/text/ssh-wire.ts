// SSH's binary encoding (RFC 4251, section 5), as keys and agents use it.
import { createHash } from 'node:crypto';

/** As `ssh-keygen -l` prints it. */
export function fingerprintOfKey({ blob }: { blob: Buffer }): string {
  return `SHA256:${createHash('sha256').update(blob).digest('base64').replace(/=+$/, '')}`;
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Each part with its length in front. */
export function strings(...parts: (Buffer | string)[]): Buffer {
  return Buffer.concat(parts.flatMap((part) => [uint32(Buffer.byteLength(part)), Buffer.from(part)]));
}

/** An unsigned big-endian number in SSH's signed, shortest form. */
export function positive(number: Buffer): Buffer {
  const start = number.findIndex((byte) => byte !== 0);
  if (start === -1) return Buffer.alloc(0);
  const digits = number.subarray(start);
  return digits.readUInt8(0) >= 0x80 ? Buffer.concat([Buffer.of(0), digits]) : digits;
}

/** Throws a RangeError when the data ends early. */
export class WireReader {
  constructor(
    private readonly data: Buffer,
    private offset = 0,
  ) {}

  uint32(): number {
    this.offset += 4;
    return this.data.readUInt32BE(this.offset - 4);
  }

  bytes(): Buffer {
    const length = this.uint32();
    this.offset += length;
    if (this.offset > this.data.length) throw new RangeError('The data ends early');
    return this.data.subarray(this.offset - length, this.offset);
  }

  text(): string {
    return this.bytes().toString();
  }
}
