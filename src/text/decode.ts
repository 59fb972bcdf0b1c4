/** Text as editors save it: UTF-8, or UTF-16 with a BOM. Undefined for anything else. */
export function decodeText(bytes: Buffer): string | undefined {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  try {
    if (mark === 0xfeff) return new TextDecoder('utf-16le', { fatal: true }).decode(Buffer.from(bytes).swap16());
    const text = new TextDecoder(mark === 0xfffe ? 'utf-16le' : 'utf-8', { fatal: true }).decode(bytes);
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}

/** A file whose lines all end in a lone CR would read as one line, and as nothing if a comment comes first. */
export const withLineFeeds = (text: string): string => (text.includes('\n') ? text : text.replaceAll('\r', '\n'));
