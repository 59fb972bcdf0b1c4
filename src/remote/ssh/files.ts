import { readFileSync } from 'node:fs';
import { hasCode, ignoring } from '../../base/errors/error.js';
import { decodeText, withLineFeeds } from '../../base/text/decode.js';

/** Undefined if there is no such file. Invalid bytes are no error, so that they spoil only their own line, as in ssh. */
export function readIfPresent(path: string): string | undefined {
  const bytes = ignoring(['ENOENT', 'ENOTDIR'], () => readFileSync(path));
  return bytes && withLineFeeds(decodeText(bytes) ?? bytes.toString());
}

export const isOutOfFiles = (error: unknown): boolean => hasCode(error, 'EMFILE', 'ENFILE');
