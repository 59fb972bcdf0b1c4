import { oncePerObject } from '../../base/memo.js';

/** Up to this size a file travels inside a request, which saves a process and two round trips. */
export const INLINE_BYTES = 64 * 1024;

/** A printf format of plain ASCII that prints these bytes. */
export const formatOf = oncePerObject((bytes: Buffer): string => {
  const escape = (byte: string): string =>
    byte === '%' ? '%%' : `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`;
  return bytes.toString('latin1').replace(/^-|[^\n -&(-[\]-~]|%/g, escape);
});
