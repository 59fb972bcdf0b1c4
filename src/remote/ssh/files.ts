import { readFileSync } from 'node:fs';
import { hasCode } from '../../base/errors/error.js';
import { decodeText, withLineFeeds } from '../../base/text/decode.js';

/** Undefined if there is no such file. Invalid bytes are no error, so that they spoil only their own line, as in ssh. */
export function readIfPresent(path: string): string | undefined {
  try {
    const bytes = readFileSync(path);
    return withLineFeeds(decodeText(bytes) ?? bytes.toString());
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw error;
  }
}

export const isOutOfFiles = (error: unknown): boolean => hasCode(error, 'EMFILE', 'ENFILE');
