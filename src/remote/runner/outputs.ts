import { createHmac } from 'node:crypto';
import type { OutputSeal, Stored } from './record.js';

export interface ParsedOutputs {
  values: Map<string, string>;
  /** Every value of each key, also one that was replaced or never closed. A log may hold any of them. */
  written: Map<string, string[]>;
  /** What is wrong with the text. It never quotes a line, which may hold a secret. */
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
    let value = rest;
    if (separator === '<<') {
      let end = rest === '' ? -1 : lines.indexOf(rest, index + 1);
      if (end < 0) {
        mistake ??= `the value of ${key} has no closing line`;
        end = lines.length;
      }
      value = lines.slice(index + 1, end).join('\n');
      index = end;
    }
    if (mistake === undefined) values.set(key, value);
    if (!written.has(key)) written.set(key, []);
    written.get(key)?.push(value);
  }
  return { values, written, mistake };
}

/** A hash of these outputs for their record, so that later damage is noticed. */
export function sealOutputs(text: string, salt: string, isSecret: (value: string) => boolean): OutputSeal {
  const withSecrets = [...parseOutputs(text).values].filter(([, value]) => isSecret(value)).map(([key]) => key);
  return { length: text.length, hash: hashOf(text, salt), withSecrets };
}

/** Whether the outputs differ from their seal. Lines added later are allowed: a health check or a daemon may write them. */
export function hasDamagedOutputs({ record, outputs }: Stored): boolean {
  if (record.state !== 'done') return false;
  if (!record.seal) return parseOutputs(outputs).mistake !== undefined;
  return hashOf(outputs.slice(0, record.seal.length), record.salt) !== record.seal.hash;
}

const hashOf = (text: string, salt: string): string => createHmac('sha256', salt).update(text).digest('base64url');
