import type { Subscriber } from '../engine/events/event.js';
import { LineSplitter } from '../engine/events/lines.js';
import { formatDuration } from '../base/text/duration.js';
import { oneLine } from '../base/text/printable.js';
import { verdictOf } from './steps.js';

/** Per step. A CI log has limits of its own, and the whole log is in a file. */
const MOST_LINES = 2000;
const MOST_BYTES = 512 * 1024;
const LONGEST_LINE = 2000;
/** The end of a failed step's output. A fault that fails a whole fleet shows it only for the first steps. */
const TAIL_LINES = 100;
const TAIL_BYTES = 16 * 1024;
const MOST_TAILS = 20;

interface Printed {
  splitter: LineSplitter;
  lines: number;
  bytes: number;
  lastProgress?: string;
  /** The end of the output that is held back. */
  tail?: Buffer;
}

/** Progress as lines that each name their step, for logs. Unless a step `showsOutput`, that is printed only if it fails. */
export function plainProgress(write: (text: string) => void, showsOutput: (id: string) => boolean): Subscriber {
  const steps = new Map<string, Printed>();
  let acts = false;
  let tails = 0;
  const printedOf = (id: string): Printed => {
    const printed = steps.get(id) ?? { splitter: new LineSplitter(), lines: 0, bytes: 0 };
    steps.set(id, printed);
    return printed;
  };
  const isFull = ({ lines, bytes }: Printed): boolean => lines >= MOST_LINES || bytes >= MOST_BYTES;
  const print = (id: string, printed: Printed, lines: string[]): void => {
    const shown = lines.slice(0, MOST_LINES - printed.lines);
    printed.lines += shown.length;
    write(shown.map((line) => `[${id}] | ${oneLine(line.slice(0, LONGEST_LINE))}\n`).join(''));
  };
  const printTail = (id: string, printed: Printed, tail: Buffer): void => {
    tails++;
    const lines = [...printed.splitter.add(tail), ...printed.splitter.end()];
    if (lines.length > TAIL_LINES || printed.bytes > tail.length)
      write(`[${id}] the start of its output is only in its log\n`);
    print(id, printed, lines.slice(-TAIL_LINES));
  };
  return (event) => {
    if (event.type === 'graph') acts = event.acts;
    if (!acts) return;
    if (event.type === 'progress' && printedOf(event.id).lastProgress !== event.message) {
      printedOf(event.id).lastProgress = event.message;
      write(`[${event.id}] ${oneLine(event.message)}\n`);
    }
    if (event.type === 'output' && !showsOutput(event.id)) {
      const printed = printedOf(event.id);
      const pieces = [printed.tail ?? Buffer.alloc(0), event.bytes.subarray(-TAIL_BYTES)];
      printed.tail = Buffer.concat(pieces).subarray(-TAIL_BYTES);
      printed.bytes += event.bytes.length;
    } else if (event.type === 'output' && !isFull(printedOf(event.id))) {
      const printed = printedOf(event.id);
      print(event.id, printed, printed.splitter.add(event.bytes));
      printed.bytes += event.bytes.length;
      if (isFull(printed)) write(`[${event.id}] the rest of its output is only in its log\n`);
    }
    if (event.type !== 'result') return;
    const { id, info, status, reason, durationMs } = event.result;
    const printed = steps.get(id);
    if (printed?.tail && status === 'failed' && tails < MOST_TAILS) printTail(id, printed, printed.tail);
    if (printed && !isFull(printed)) print(id, printed, printed.splitter.end());
    steps.delete(id);
    if (status === 'unchanged' || (info?.quiet && status !== 'failed')) return;
    const why = status === 'changed' ? ` in ${formatDuration(durationMs)}` : `: ${oneLine(reason ?? '')}`;
    write(`[${id}] ${verdictOf(event.result)}${why}\n`);
  };
}
