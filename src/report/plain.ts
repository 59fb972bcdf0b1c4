import type { Subscriber } from '../engine/events/event.js';
import { LineSplitter } from '../engine/events/lines.js';
import { formatDuration } from '../base/text/duration.js';
import { oneLine } from '../base/text/printable.js';
import { verdictOf } from './steps.js';

/** Per step. A CI log has limits of its own, and the whole log is in a file. */
const MOST_LINES = 2000;
const MOST_BYTES = 512 * 1024;
const LONGEST_LINE = 2000;

interface Printed {
  splitter: LineSplitter;
  lines: number;
  bytes: number;
  lastProgress?: string;
}

/** Progress as lines that each name their step, for logs. */
export function plainProgress(write: (text: string) => void): Subscriber {
  const steps = new Map<string, Printed>();
  let acts = false;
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
  return (event) => {
    if (event.type === 'graph') acts = event.acts;
    if (!acts) return;
    if (event.type === 'progress' && printedOf(event.id).lastProgress !== event.message) {
      printedOf(event.id).lastProgress = event.message;
      write(`[${event.id}] ${oneLine(event.message)}\n`);
    }
    if (event.type === 'output' && !isFull(printedOf(event.id))) {
      const printed = printedOf(event.id);
      print(event.id, printed, printed.splitter.add(event.bytes));
      printed.bytes += event.bytes.length;
      if (isFull(printed)) write(`[${event.id}] the rest of its output is only in its log\n`);
    }
    if (event.type !== 'result') return;
    const { id, info, status, reason, durationMs } = event.result;
    const printed = steps.get(id);
    if (printed && !isFull(printed)) print(id, printed, printed.splitter.end());
    steps.delete(id);
    if (status === 'unchanged' || (info?.quiet && status !== 'failed')) return;
    const why = status === 'changed' ? ` in ${formatDuration(durationMs)}` : `: ${oneLine(reason ?? '')}`;
    write(`[${id}] ${verdictOf(event.result)}${why}\n`);
  };
}
