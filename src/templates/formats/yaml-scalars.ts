// What a text with no quotes means to Ansible, which reads YAML 1.1: there, `no` is false and 0644 is 420.
import type { Value } from '../values.js';

const TRUE = /^(yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(|~|null|Null|NULL)$/;
const INTEGER = /^(0b[01_]+|0[0-7_]*|0x[\da-fA-F_]+|[1-9][\d_]*(:[0-5]?\d)*)$/;
const FLOAT = /^([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?$/;
/** Dates, floats in base 60, infinity, and the keys with a meaning of their own. */
const OTHER_TYPES =
  /^(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)|<<|=)$/;

export function readPlainScalar(text: string): Value {
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  if (NULL.test(text)) return null;
  if (FLOAT.test(text)) return Number(text.replaceAll('_', ''));
  const unsigned = text.replace(/^[-+]/, '');
  if (!INTEGER.test(unsigned) || /^0[bx]_+$/.test(unsigned)) return text;
  const digits = unsigned.replaceAll('_', '').replace(/^0(?=\d)/, '0o');
  // Colons separate the digits of base 60, so 22:22 is 1342.
  const size = digits.split(':').reduce((sum, part) => sum * 60n + BigInt(part), 0n);
  return text.startsWith('-') ? -size : size;
}

export const needsQuotesToStayText = (text: string): boolean =>
  readPlainScalar(text) !== text || OTHER_TYPES.test(text);
