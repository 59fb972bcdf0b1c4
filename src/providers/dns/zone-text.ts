// Converts between the values of a `RecordSet` and the text that a zone file has for them.
import { canonicalHost, shortIpv6 } from './names.js';

/** How the three digits of an escaped byte are read: decimal in a zone file, octal at Route 53. */
export type Radix = 8 | 10;

const LONGEST_STRING = 255;
const ENDS_IN_HOST = ['CNAME', 'MX', 'SRV', 'NS', 'PTR'];
const STRING = /"((?:\\.|[^"\\])*)"|((?:\\.|[^\s"\\])+)/gs;

export function toZoneText(type: string, value: string, radix: Radix = 10): string {
  if (type === 'TXT') {
    const strings = splitText(value).map((part) => quote(part, radix));
    return strings.join(' ');
  }
  if (type === 'CAA') {
    const { flags, tag, text } = parseCaa(value);
    return `${flags} ${tag} ${quote(Buffer.from(text), radix)}`;
  }
  return ENDS_IN_HOST.includes(type) && !value.endsWith('.') ? `${value}.` : value;
}

/** A host name counts as whole with or without its final dot, unless `zone` is given: then one without is in that zone. */
export function fromZoneText(type: string, text: string, radix: Radix = 10, zone?: string): string {
  if (type === 'TXT') return Buffer.concat(readStrings(text, radix)).toString();
  if (type === 'CAA') return formatCaa(parseCaa(text, radix));
  if (type === 'AAAA') return shortIpv6(text);
  if (!ENDS_IN_HOST.includes(type)) return text;
  const fields = text.trim().split(/\s+/);
  let host = fields.pop() ?? '';
  if (zone !== undefined && !host.endsWith('.')) host = host === '@' ? zone : `${host}.${zone}`;
  return [...fields, canonicalHost(host)].join(' ');
}

/** The strings of a TXT record. None ends within a character, so that each is valid text by itself. */
export function splitText(text: string): Buffer[] {
  const bytes = Buffer.from(text);
  const parts = [];
  let start = 0;
  do {
    let end = start + LONGEST_STRING;
    while (((bytes[end] ?? 0) & 0xc0) === 0x80) end--;
    parts.push(bytes.subarray(start, end));
    start = end;
  } while (start < bytes.length);
  return parts;
}

export interface Caa {
  flags: number;
  tag: string;
  text: string;
}

export function parseCaa(value: string, radix: Radix = 10): Caa {
  const [flags, tag = '', ...rest] = readStrings(value, radix);
  return { flags: Number(String(flags)), tag: String(tag), text: Buffer.concat(rest).toString() };
}

export function formatCaa({ flags, tag, text }: Caa): string {
  return `${flags} ${tag.toLowerCase()} "${text.replace(/["\\]/g, '\\$&')}"`;
}

/** Resolves `\"` and `\052`, in a string or a name. */
export function unescapeBytes(text: string, radix: Radix = 10): Buffer {
  const resolve = (_: string, digits: string | undefined, character: string): string =>
    digits ? String.fromCharCode(parseInt(digits, radix)) : character;
  // In Latin-1 each character is one byte.
  const bytes = Buffer.from(text).toString('latin1');
  return Buffer.from(bytes.replace(/\\(?:(\d{3})|(.))/gs, resolve), 'latin1');
}

function readStrings(text: string, radix: Radix): Buffer[] {
  return [...text.matchAll(STRING)].map(([, quoted, bare]) => unescapeBytes(quoted ?? bare ?? '', radix));
}

function quote(bytes: Buffer, radix: Radix): string {
  const escaped = bytes
    .toString('latin1')
    .replace(/["\\]/g, '\\$&')
    .replace(/[^ -~]/g, (character) => `\\${character.charCodeAt(0).toString(radix).padStart(3, '0')}`);
  return `"${escaped}"`;
}
