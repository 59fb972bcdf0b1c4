// Converts between the values of a `RecordSet` and the data of records on the wire.
import codecs from 'dns-packet';
import { ApiError } from '../../src/providers/cloud/api-error.js';
import { canonicalHost, shortIpv6 } from '../../src/providers/dns/names.js';
import { formatCaa, parseCaa, splitText } from '../../src/providers/dns/zone-text.js';

/** With a name in their data, which a message may shorten to a pointer into itself. */
const WITH_NAME = ['CNAME', 'MX', 'SRV', 'NS', 'PTR'];

/** The codecs would write a name that is too long without a word, and garble the message. */
export function checkedName(name: string): string {
  const lengths = name.split('.').map((label) => Buffer.byteLength(label));
  if (name === '.' || (Buffer.byteLength(name) <= 253 && lengths.every((length) => length > 0 && length < 64))) {
    return name;
  }
  throw new ApiError('refused', `${name} does not fit in DNS`, {
    hint: 'A name has at most 253 characters, and 1 to 63 between its dots.',
  });
}

export function encodeValue(type: string, value: string): Buffer {
  return withLength(type, value).subarray(2);
}

function withLength(type: string, value: string): Buffer {
  const fields = value.split(' ');
  const number = (index: number): number => Number(fields[index]);
  const host = (): string => checkedName(fields.at(-1) ?? '');
  switch (type) {
    case 'A':
      return codecs.a.encode(value);
    case 'AAAA':
      return codecs.aaaa.encode(value);
    case 'TXT':
      return codecs.txt.encode(splitText(value));
    case 'CNAME':
      return codecs.cname.encode(host());
    case 'MX':
      return codecs.mx.encode({ preference: number(0), exchange: host() });
    case 'SRV':
      return codecs.srv.encode({ priority: number(0), weight: number(1), port: number(2), target: host() });
    case 'CAA': {
      const { flags, tag, text } = parseCaa(value);
      return codecs.caa.encode({ flags, tag, value: text });
    }
    default:
      throw new ApiError('refused', `Records of type ${type} cannot be written`);
  }
}

/** Reads the data whose length is at `offset`. The `data` that it gives can be sent in another message. */
export function decodeValue(type: string, message: Buffer, offset: number): { value: string; data: Buffer } {
  const data = message.subarray(offset + 2, offset + 2 + message.readUInt16BE(offset));
  const value = readValue(type, message, offset) ?? `\\# ${data.length} ${data.toString('hex')}`;
  if (!WITH_NAME.includes(type)) return { value, data };
  const nameAt = { MX: 2, SRV: 6 }[type] ?? 0;
  const name = codecs.name.encode(codecs.name.decode(message, offset + 2 + nameAt));
  return { value, data: Buffer.concat([data.subarray(0, nameAt), name]) };
}

function readValue(type: string, message: Buffer, offset: number): string | undefined {
  switch (type) {
    case 'A':
      return codecs.a.decode(message, offset);
    case 'AAAA':
      return shortIpv6(codecs.aaaa.decode(message, offset));
    case 'TXT':
      return Buffer.concat(codecs.txt.decode(message, offset)).toString();
    case 'CNAME':
    case 'NS':
    case 'PTR':
      return canonicalHost(codecs.cname.decode(message, offset));
    case 'MX': {
      const { preference, exchange } = codecs.mx.decode(message, offset);
      return `${preference} ${canonicalHost(exchange)}`;
    }
    case 'SRV': {
      const { priority, weight, port, target } = codecs.srv.decode(message, offset);
      return `${priority} ${weight} ${port} ${canonicalHost(target)}`;
    }
    case 'CAA': {
      const { flags, tag, value } = codecs.caa.decode(message, offset);
      return formatCaa({ flags, tag, text: value });
    }
    default:
      return undefined;
  }
}
