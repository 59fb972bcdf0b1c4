const LF = 0x0a;
const CR = 0x0d;
const ESCAPE = 0x1b;
const SPACE = 0x20;

/** How many bytes before a line break tell whether it wraps base64. Encoders wrap at 60, 64 or 76 characters. */
export const LOOK_BEHIND = 60;
const LONGEST_INDENT = 32;
const BASE64_LINE = new RegExp(`^(?![0-9a-f]+$)[\\w+/=-]{${LOOK_BEHIND}}$`);

/** What follows the escape character in a terminal's code for a colour. The last letter is missing if the data ends. */
const COLOUR_CODE = /^(\[[0-9;?]*[@-~]?)?/;
const LONGEST_COLOUR_CODE = 64;

export const NO_MATCH = 0;
/** The data ends in what could still become a match, or a longer one. */
export const UNDECIDED = Infinity;

interface Pattern {
  bytes: Buffer;
  /** True for base64, which a line break may interrupt. */
  wraps: boolean;
}

/** Byte strings to look for, indexed by their first two bytes. Adding one rebuilds nothing. */
export class Patterns {
  private readonly known = new Set<string>();
  private readonly hasPair = new Uint8Array(0x10000);
  private readonly byPair = new Map<number, Pattern[]>();

  get isEmpty(): boolean {
    return this.known.size === 0;
  }

  add(text: string, wraps: boolean): void {
    const key = `${Number(wraps)}${text}`;
    if (this.known.has(key)) return;
    this.known.add(key);

    const pattern = { bytes: Buffer.from(text), wraps };
    const [first = 0, second] = pattern.bytes;
    // Index it under each byte that may come next: its own second one, a colour code, or a line break.
    const followers = second === undefined ? [...Array(0x100).keys()] : [second, ESCAPE];
    if ((wraps && second !== undefined) || second === SPACE) followers.push(LF, CR);
    for (const follower of followers) {
      const pair = (first << 8) | follower;
      this.hasPair[pair] = 1;
      if (!this.byPair.has(pair)) this.byPair.set(pair, []);
      this.byPair.get(pair)?.push(pattern);
    }
  }

  /** The first offset, at or after `from`, at which a pattern may start. */
  nextCandidate(data: Buffer, from: number): number {
    const { hasPair } = this;
    const last = data.length - 1;
    let at = from;
    while (at < last && hasPair[(data[at]! << 8) | data[at + 1]!] === 0) at++;
    return at;
  }

  /** Where the longest match that starts at `start` ends. Nothing is undecided if the data `isComplete`. */
  matchEnd(data: Buffer, start: number, isComplete: boolean): number {
    // After the last byte anything may follow, and every pattern is indexed under a colour code.
    const candidates = this.byPair.get((data[start]! << 8) | (data[start + 1] ?? ESCAPE));
    let longest = NO_MATCH;
    for (const pattern of candidates ?? []) {
      const end = compare(pattern, data, start);
      if (end > longest && !(isComplete && end === UNDECIDED)) longest = end;
    }
    return longest;
  }
}

function compare({ bytes, wraps }: Pattern, data: Buffer, start: number): number {
  let at = start + 1;
  for (let index = 1; index < bytes.length; index++, at++) {
    // Skip colour codes, as grep puts them inside a secret. They are removed before a line is shown, which would reveal
    // it.
    while (data[at] === ESCAPE && bytes[index] !== ESCAPE) at = afterColourCode(data, at);
    if (at >= data.length) return UNDECIDED;
    if (data[at] === bytes[index]) continue;
    // YAML folds a long text at a space, and indents the next line.
    if (bytes[index] === SPACE && data[at] === LF) {
      at = afterWrap(data, at) - 1;
      continue;
    }
    if (!wraps || !isWrap(data, at)) return NO_MATCH;
    at = afterWrap(data, at);
    if (at >= data.length) return UNDECIDED;
    if (data[at] !== bytes[index]) return NO_MATCH;
  }
  return at;
}

function afterColourCode(data: Buffer, escapeAt: number): number {
  const start = escapeAt + 1;
  const [code = ''] = COLOUR_CODE.exec(data.toString('latin1', start, start + LONGEST_COLOUR_CODE)) ?? [];
  return start + code.length;
}

/** True if a line break follows a full line of base64. Allowing any line would hold back every line's last letter. */
function isWrap(data: Buffer, at: number): boolean {
  if ((data[at] !== LF && data[at] !== CR) || at < LOOK_BEHIND) return false;
  return BASE64_LINE.test(data.toString('latin1', at - LOOK_BEHIND, at));
}

function afterWrap(data: Buffer, lineEnd: number): number {
  let at = lineEnd;
  if (data[at] === CR) at++;
  if (data[at] === LF) at++;
  while (data[at] === SPACE && at - lineEnd <= LONGEST_INDENT) at++;
  return at;
}
