import { readFileSync } from 'node:fs';
import { hasCode } from '../errors/error.js';

/** Undefined if there is no such file. */
export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw error;
  }
}

export const isOutOfFiles = (error: unknown): boolean => hasCode(error, 'EMFILE', 'ENFILE');
