import { readFileSync, statSync } from 'node:fs';
import { LineCounter } from 'yaml';
import { messageOf, ProvisioningError, type Position } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { decodeText, withLineFeeds } from '../../base/text/decode.js';

/** A text file that errors can point into. */
export class Source {
  private readonly lines = new LineCounter();

  constructor(
    readonly file: string,
    readonly text: string,
  ) {}

  positionAt(offset: number): Position {
    const { lineStarts } = this.lines;
    if (lineStarts.length === 0) for (const { index } of `\n${this.text}`.matchAll(/\n/g)) lineStarts.push(index);
    const { line, col: column } = this.lines.linePos(offset);
    const end = (lineStarts[line] ?? this.text.length + 1) - 1;
    const text = this.text.slice(lineStarts[line - 1], this.text[end - 1] === '\r' ? end - 1 : end);
    return { file: this.file, line, column, text };
  }
}

/** `namedAt` is where the user asked for this file. */
export function readSource(file: string, namedAt?: Position): Source {
  const unreadable = (reason: string, hint?: string): ProvisioningError =>
    new ProvisioningError('unreadable_file', `cannot read ${file}: ${reason}`, { position: namedAt, hint });
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw unreadable(stats ? 'it is not a file' : 'it does not exist');
    if (stats.size > LIMITS.yamlFileBytes) {
      const message = `${file} is over the limit of ${formatBytes(LIMITS.yamlFileBytes)}`;
      throw new ProvisioningError('over_limit', message, { position: namedAt });
    }
    const text = decodeText(readFileSync(file));
    if (text === undefined) throw unreadable('it is not UTF-8, nor UTF-16 with a BOM', 'Save it as UTF-8.');
    return new Source(file, withLineFeeds(text));
  } catch (error) {
    throw error instanceof ProvisioningError ? error : unreadable(messageOf(error));
  }
}
