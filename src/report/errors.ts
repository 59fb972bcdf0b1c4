import type { Position, ProvisioningError } from '../base/errors/error.js';
import { oneLine, printable } from '../base/text/printable.js';
import { shortPath, type Screen } from './style.js';
import { widthOf, wrap } from './width.js';

const LONGEST_EXCERPT = 200;

export interface Failure {
  error: ProvisioningError;
  /** The step that it belongs to, and the file that holds what that printed. */
  step?: string;
  log?: string;
}

/** The lines that show an error to a person. */
export function describeError({ error, step, log }: Failure, screen: Screen, debug = false): string[] {
  const { colour, width } = screen;
  const label = step === undefined ? 'error:' : `${step} failed:`;
  const [first = '', ...rest] = wrap(`${label} ${oneLine(error.message)}`, width - 2);
  const trace = debug && error.cause instanceof Error ? error.cause.stack : undefined;
  const stack = trace?.split('\n').filter((line) => /^\s+at /.test(line)) ?? [];
  const hint = error.hint === undefined ? [] : wrap(printable(error.hint), width - 2);
  return [
    colour.red.bold(label) + first.slice(label.length),
    ...rest.map((line) => `  ${line}`),
    ...(error.position ? excerpt(error.position, '', screen) : []),
    ...error.related.slice(0, 4).flatMap((position) => excerpt(position, 'see also ', screen)),
    ...error.details.map((line) => `  ${colour.dim('│')} ${clip(oneLine(line), Math.min(width - 4, 500))}`),
    ...hint.map((line) => `  ${colour.cyan(line)}`),
    ...(log === undefined ? [] : [`  Log: ${oneLine(shortPath(log))}`]),
    ...stack.map((line) => colour.dim(line)),
  ];
}

const clip = (text: string, width: number): string => (text.length > width ? `${text.slice(0, width - 1)}…` : text);

function excerpt(position: Position, prefix: string, { colour, width }: Screen): string[] {
  const { file, line, text } = position;
  const place = `  ${prefix}${oneLine(shortPath(file))}:${line}:${position.column}`;
  if (text === '') return [place];
  const column = position.shownColumn ?? position.column;
  const gutter = String(line).padStart(4);
  const room = Math.min(width - gutter.length - 3, LONGEST_EXCERPT);
  // A long line is shown around the mistake.
  const start = column > room - 10 ? column - Math.floor(room / 2) : 0;
  const show = (part: string): string => oneLine(part).replaceAll('\t', '→');
  const shown = clip((start > 0 ? '…' : '') + show(text.slice(start)), room);
  const caret = ' '.repeat(widthOf(show(text.slice(start, column - 1))) + (start > 0 ? 1 : 0));
  return [
    place,
    `${colour.dim(`${gutter} │`)} ${shown}`,
    `${colour.dim(`${' '.repeat(gutter.length)} │`)} ${caret}${colour.red('^')}`,
  ];
}

const positionJson = ({ file, line, column }: Position): object => ({ file, line, column });

export function errorJson({ error, step, log }: Failure): object {
  const { code, message, hint, position } = error;
  const related = error.related.length > 0 ? error.related.map(positionJson) : undefined;
  const details = error.details.length > 0 ? error.details : undefined;
  return { code, message, ...(position && positionJson(position)), hint, step, log, related, details };
}
