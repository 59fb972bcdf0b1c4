import { createHash } from 'node:crypto';
import { canonicalJson } from './tree.js';

/** A hash of plain data, whatever the order of its keys. */
export const fingerprintOf = (value: unknown): string =>
  createHash('sha256').update(canonicalJson(value)).digest('hex');
