// Brings the names and values of DNS records from how people type them to how providers list them.
import { isIPv4, isIPv6 } from 'node:net';
import { domainToASCII } from 'node:url';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { shortIpv6 } from '../../providers/dns/names.js';
import { formatCaa, fromZoneText, parseCaa } from '../../providers/dns/zone-text.js';

const NAME = /^(?=.{1,253}$)(\*\.)?([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;
const LONGEST_TEXT_BYTES = 4000;

const FORMS: Record<string, string> = {
  A: 'an IPv4 address',
  AAAA: 'an IPv6 address',
  CNAME: 'a host name',
  MX: 'PRIORITY HOST, such as "10 mail.example.com"',
  SRV: 'PRIORITY WEIGHT PORT HOST, such as "0 5 443 sip.example.com"',
  CAA: 'FLAGS TAG VALUE, such as 0 issue "example.net"',
  TXT: `a text of 1 to ${LONGEST_TEXT_BYTES} bytes`,
};

/** In lower case and ASCII, with no final dot. Undefined for what is no domain name. */
export function asciiName(typed: string): string | undefined {
  // A URL's parser would end the name at one of these signs, or decode it.
  if (/[/\\?#%:@\s]/.test(typed)) return undefined;
  const name = domainToASCII(typed).replace(/\.$/, '');
  return NAME.test(name) ? name : undefined;
}

export const isWithin = (name: string, zone: string): boolean => name === zone || name.endsWith(`.${zone}`);

/** Throws for a value that this type cannot have. */
export function canonicalValue(type: string, typed: string, zone: string, position: Position | undefined): string {
  const value = type === 'TXT' ? readText(typed) : readFields(type, typed.trim(), zone);
  if (value !== undefined) return value;
  throw new ProvisioningError('invalid_value', `a value of the type ${type} must be ${FORMS[type]}`, { position });
}

/** A text that was copied from a zone file comes in quotes, and maybe in several parts. */
function readText(typed: string): string | undefined {
  const text = /^\s*("(\\.|[^"\\])*"\s*)+$/.test(typed) ? fromZoneText('TXT', typed) : typed.replace(/\n$/, '');
  return text !== '' && Buffer.byteLength(text) <= LONGEST_TEXT_BYTES ? text : undefined;
}

function readFields(type: string, typed: string, zone: string): string | undefined {
  if (type === 'A') return isIPv4(typed) ? typed : undefined;
  if (type === 'AAAA') return isIPv6(typed) && !typed.includes('%') ? shortIpv6(typed) : undefined;
  if (type === 'CAA') {
    const caa = /^\d{1,3}\s+[a-z0-9]+\s+("[^"]*"|[^\s"]+)$/i.test(typed) ? parseCaa(typed) : undefined;
    return caa && caa.flags <= 255 ? formatCaa(caa) : undefined;
  }
  const numbers = typed.split(/\s+/);
  const host = readHost(numbers.pop() ?? '', zone);
  const isNumber = (text: string): boolean => /^\d+$/.test(text) && Number(text) <= 65535;
  if (host === undefined || (host === '.' && type === 'CNAME')) return undefined;
  if (numbers.length !== { CNAME: 0, MX: 1, SRV: 3 }[type] || !numbers.every(isNumber)) return undefined;
  return [...numbers.map(Number), host].join(' ');
}

/** A name with no dot is in the zone, and a lone dot is "no host". */
function readHost(typed: string, zone: string): string | undefined {
  if (typed === '.') return typed;
  if (typed === '@') return zone;
  return asciiName(typed.includes('.') ? typed : `${typed}.${zone}`);
}
