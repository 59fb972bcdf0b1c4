import { accessSync, constants, existsSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { messageOf } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';

/** A file that a command is about to change, or to make. */
export class EditedFile {
  private readonly before: Buffer;
  private after: Buffer | undefined;

  constructor(readonly path: string) {
    this.before = contentOf(path);
  }

  /** Refuses a file that cannot be written. */
  prepare(text: string): void {
    this.after = encodedLike(this.before, text);
    this.writing(() => accessSync(existsSync(this.path) ? this.path : dirname(this.path), constants.W_OK));
  }

  /** All at once or not at all, so that a kill leaves the old file or the new one. */
  commit(): void {
    const { after, before, path } = this;
    if (!contentOf(path).equals(before)) {
      throw refusal('file_changed', `${path} was edited while this command ran`, { hint: 'Run it again.' });
    }
    if (!after || after.equals(before)) return;
    this.writing(() => writeFileAtomic.sync(path, after));
  }

  private writing(work: () => void): void {
    try {
      work();
    } catch (error) {
      throw refusal('cannot_edit', `cannot write ${this.path}: ${messageOf(error)}`, { cause: error });
    }
  }
}

const contentOf = (path: string): Buffer => (existsSync(path) ? readFileSync(path) : Buffer.alloc(0));

/** In the encoding, and with the byte order mark, that the file had. */
function encodedLike(original: Buffer, text: string): Buffer {
  const mark = original.subarray(0, 3).toString('hex');
  if (mark.startsWith('fffe')) return Buffer.from(`\ufeff${text}`, 'utf16le');
  if (mark.startsWith('feff')) return Buffer.from(`\ufeff${text}`, 'utf16le').swap16();
  return Buffer.from(mark === 'efbbbf' ? `\ufeff${text}` : text);
}
