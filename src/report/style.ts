import { Chalk, supportsColor, supportsColorStderr, type ChalkInstance } from 'chalk';
import { isAbsolute, relative } from 'node:path';
import type { Status } from '../engine/graph/step.js';

/** One of the two output streams, and what it can show. */
export interface Screen {
  colour: ChalkInstance;
  /** Infinity where the text is not for a terminal, and so is never wrapped. */
  width: number;
  /** True where a person reads a report, and wants to see only what has changed or failed. */
  isBrief?: boolean;
}

export const PLAIN_SCREEN: Screen = { colour: new Chalk({ level: 0 }), width: Infinity };

export function screenOf(stream: NodeJS.WriteStream): Screen {
  const support = stream === process.stderr ? supportsColorStderr : supportsColor;
  return {
    colour: new Chalk({ level: support && !process.env.NO_COLOR ? 1 : 0 }),
    width: stream.isTTY && stream.columns > 0 ? stream.columns : Infinity,
  };
}

export function markOf(status: Status, action: string, { colour }: Screen): string {
  if (status === 'failed') return colour.red('✖');
  if (status === 'changed') return colour.green('✔');
  if (status === 'skipped') return colour.yellow('↷');
  if (status === 'unchanged') return colour.dim('·');
  if (action === 'create') return colour.green('+');
  if (action === 'delete') return colour.red('-');
  if (action === 'replace') return colour.red('±');
  if (action === 'update') return colour.yellow('~');
  return colour.cyan('?');
}

export function shortPath(path: string): string {
  const near = relative(process.cwd(), path);
  return near.startsWith('../..') || isAbsolute(near) ? path : near || '.';
}
