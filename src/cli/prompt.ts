import { Writable } from 'node:stream';
import pLimit from 'p-limit';

export const hasTerminal = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY);

const questions = pLimit(1);

/** One question at a time. Undefined if the input ends, or the command is interrupted, before an answer. */
export function ask(question: string, signal: AbortSignal, { hidden = false } = {}): Promise<string | undefined> {
  return questions(
    () =>
      new Promise<string | undefined>((resolve) => {
        const output = hidden ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
        const reader = process
          .getBuiltinModule('node:readline')
          .createInterface({ input: process.stdin, output, terminal: true, signal });
        if (hidden) process.stderr.write(question);
        reader.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
        reader.on('close', () => resolve(undefined));
        reader.question(question, (answer) => {
          if (hidden) process.stderr.write('\n');
          resolve(answer);
          reader.close();
        });
      }),
  );
}
