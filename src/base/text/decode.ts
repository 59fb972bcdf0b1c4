import { unlessThrows } from '../errors/error.js';

const ENCODING_BY_BOM: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** Decodes text as editors save it: UTF-8, or UTF-16 with a BOM. Returns undefined for anything else. */
export function decodeText(bytes: Buffer): string | undefined {
  const encoding = ENCODING_BY_BOM[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const text = unlessThrows(() => new TextDecoder(encoding, { fatal: true }).decode(bytes));
  // UTF-16 without a BOM passes for UTF-8, and UTF-32LE for UTF-16LE. Both are then full of NUL characters.
  return encoding !== 'utf-16be' && text?.includes('\0') ? undefined : text;
}

/** Converts a file whose lines all end in a lone CR. It would read as one line, and as empty if a comment comes first. */
export const withLineFeeds = (text: string): string => (text.includes('\n') ? text : text.replaceAll('\r', '\n'));
