export interface AuthorizedKey {
  type: string;
  blob: Buffer;
  /** Without the comment. */
  text: string;
}

/** One line as in a `.pub` file. */
export function parsePublicKey(line: string): AuthorizedKey | undefined {
  const [, type = '', base64 = ''] = /^(\S+)[ \t]+([A-Za-z0-9+/]+=*)(?:[ \t].*)?$/.exec(line.trim()) ?? [];
  const blob = Buffer.from(base64, 'base64');
  // The encoded key starts with its own type.
  const isKey = blob.length > 4 && blob.subarray(4, 4 + blob.readUInt32BE()).toString() === type;
  return isKey ? { type, blob, text: `${type} ${base64}` } : undefined;
}

/** Each key once, whatever its comment. Lines that are no key are left out. */
export function distinctKeys(lines: string[]): AuthorizedKey[] {
  const keys = lines.flatMap((line) => parsePublicKey(line) ?? []);
  return [...new Map(keys.map((key) => [key.text, key])).values()];
}
