import { readFileSync } from 'node:fs';
import { hasCode } from '../errors/error.js';
import { decodeText, withLineFeeds } from '../text/decode.js';

/** Undefined if there is no such file. As for ssh, a stray byte spoils only its own line. */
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
