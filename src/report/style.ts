import { Chalk, supportsColor, supportsColorStderr, type ChalkInstance } from 'chalk';
import { isAbsolute, relative } from 'node:path';
import type { Status } from '../graph/step.js';

/** One of the two output streams, and what it can show. */
export interface Screen {
  colour: ChalkInstance;
  /** Infinity where the text is not for a terminal, and so is never wrapped. */
  width: number;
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
  return (
    { create: colour.green('+'), delete: colour.red('-'), replace: colour.red('±'), update: colour.yellow('~') }[
      action
    ] ?? colour.cyan('?')
  );
}

/** Breaks at spaces, and never inside a word, so that paths and commands can still be copied. */
export function wrap(text: string, width: number): string[] {
  return text.split('\n').flatMap((paragraph) => {
    const lines = [''];
    for (const word of paragraph.split(' ')) {
      const line = lines.at(-1) ?? '';
      if (line !== '' && line.length + 1 + word.length > width) lines.push(word);
      else lines[lines.length - 1] = line === '' ? word : `${line} ${word}`;
    }
    return lines;
  });
}

export function shortPath(path: string): string {
  const near = relative(process.cwd(), path);
  return near.startsWith('../..') || isAbsolute(near) ? path : near || '.';
}
