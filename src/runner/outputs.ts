import { createHmac } from 'node:crypto';
import type { OutputSeal, Stored } from './record.js';

export interface ParsedOutputs {
  values: Map<string, string>;
  /** Every value of each key, also one that was replaced or never closed. A log may hold any of them. */
  written: Map<string, string[]>;
  /** Never quotes the line, which may hold a secret. */
  mistake?: string;
}

/** Reads `key=value` lines and `key<<END` … `END` blocks. A later value wins. */
export function parseOutputs(text: string): ParsedOutputs {
  const values = new Map<string, string>();
  const written = new Map<string, string[]>();
  let mistake: string | undefined;
  const lines = text.split(/\r?\n/);
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? '';
    if (line.trim() === '') continue;
    const [, key, separator, rest = ''] = /^([A-Za-z_][\w-]*)(=|<<)(.*)$/s.exec(line) ?? [];
    if (key === undefined || key === '__proto__') {
      mistake ??= `line ${index + 1} is not key=value or key<<END`;
      continue;
    }
    let end = separator === '=' ? index : rest === '' ? -1 : lines.indexOf(rest, index + 1);
    if (end < 0) [mistake, end] = [mistake ?? `the value of ${key} has no closing line`, lines.length];
    const value = separator === '=' ? rest : lines.slice(index + 1, end).join('\n');
    if (mistake === undefined) values.set(key, value);
    if (!written.get(key)?.push(value)) written.set(key, [value]);
    index = end;
  }
  return { values, written, mistake };
}

/** Stands for these outputs in their record, so that later damage shows. `isSecret` judges each value. */
export function sealOutputs(text: string, salt: string, isSecret: (value: string) => boolean): OutputSeal {
  const withSecrets = [...parseOutputs(text).values].filter(([, value]) => isSecret(value)).map(([key]) => key);
  return { length: text.length, hash: hashOf(text, salt), withSecrets };
}

/** Lines added after the seal are no damage: a health check or a daemon may write them. */
export function hasDamagedOutputs({ record, outputs }: Stored): boolean {
  if (record.state !== 'done') return false;
  if (!record.seal) return parseOutputs(outputs).mistake !== undefined;
  return hashOf(outputs.slice(0, record.seal.length), record.salt) !== record.seal.hash;
}

const hashOf = (text: string, salt: string): string => createHmac('sha256', salt).update(text).digest('base64url');
