import { base64Forms, textForms } from './forms.js';
import { LOOK_BEHIND, NO_MATCH, Patterns, UNDECIDED } from './patterns.js';

const MASK = Buffer.from('***');
const NOTHING = Buffer.alloc(0);

/** Replaces secrets, and the forms that programs usually print them in, with `***`. */
export class Masker {
  private readonly secrets = new Set<string>();
  private readonly patterns = new Patterns();

  /** Masks this secret from now on, also in streams that are already open. A blank one is ignored. */
  add(secret: string): void {
    if (secret.trim() === '' || this.secrets.has(secret)) return;
    this.secrets.add(secret);
    // Replace lone surrogates by U+FFFD, as any output does. URL encoders would refuse them.
    const wellFormed = Buffer.from(secret).toString();
    for (const form of textForms(wellFormed)) this.patterns.add(form, false);
    for (const form of base64Forms(wellFormed)) this.patterns.add(form, true);
    if (wellFormed !== secret) this.patterns.add(JSON.stringify(secret).slice(1, -1), false);
  }

  text(text: string): string {
    if (this.patterns.isEmpty) return text;
    const bytes = Buffer.from(text);
    const masked = this.stream().scan(bytes, true);
    return masked.equals(bytes) ? text : masked.toString();
  }

  stream(): MaskedStream {
    return new MaskedStream(this.patterns);
  }
}

class MaskedStream {
  /** The last few bytes already handled, then those held back. The two offsets below count from its start. */
  private kept = NOTHING;
  private scanFrom = 0;
  /** All before this has been shown or masked. A match that starts before it extends the last mask. */
  private doneUpTo = 0;

  constructor(private readonly patterns: Patterns) {}

  /** Returns what may be shown now. Bytes that could still begin a secret come with a later call. */
  write(chunk: Buffer): Buffer {
    return this.patterns.isEmpty ? chunk : this.scan(chunk, false);
  }

  end(): Buffer {
    return this.scan(NOTHING, true);
  }

  scan(chunk: Buffer, isLast: boolean): Buffer {
    const { patterns } = this;
    const data = this.kept.length === 0 ? chunk : Buffer.concat([this.kept, chunk]);
    const pieces: Buffer[] = [];
    let done = this.doneUpTo;
    let at = this.scanFrom;
    for (; ; at++) {
      at = patterns.nextCandidate(data, at);
      if (at >= data.length) break;
      const end = patterns.matchEnd(data, at, isLast);
      if (end === NO_MATCH) continue;
      if (end === UNDECIDED) break;
      if (at >= done) pieces.push(data.subarray(done, at), MASK);
      done = Math.max(done, end);
    }
    const rest = data.subarray(done, at);

    const keepFrom = Math.max(0, at - LOOK_BEHIND);
    this.kept = Buffer.from(data.subarray(keepFrom));
    this.scanFrom = at - keepFrom;
    this.doneUpTo = Math.max(done, at) - keepFrom;
    return pieces.length === 0 ? rest : Buffer.concat([...pieces, rest]);
  }
}
