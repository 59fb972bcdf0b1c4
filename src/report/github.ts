import { isAbsolute, relative } from 'node:path';
import { printable } from '../base/text/printable.js';
import type { Failure } from './errors.js';

/** GitHub drops a step's summary beyond 1 MiB, and one step may run several commands. */
const MOST_SUMMARY_BYTES = 200_000;

const asData = (text: string): string =>
  printable(text).replaceAll('%', '%25').replaceAll('\r', '%0D').replaceAll('\n', '%0A');

const asProperty = (text: string): string => asData(text).replaceAll(':', '%3A').replaceAll(',', '%2C');

/** A workflow command that shows the error on its line, if that is in the repository. */
export function annotation({ error, step }: Failure, workspace: string): string {
  const { code, message, details, hint, position } = error;
  const file = position && relative(workspace, position.file);
  const isInside = file !== undefined && !file.startsWith('../') && !isAbsolute(file);
  const properties = { ...(isInside && { file, line: position?.line, col: position?.column }), title: step ?? code };
  const written = Object.entries(properties).map(([key, value]) => `${key}=${asProperty(String(value))}`);
  return `::error ${written.join(',')}::${asData([message, ...details, ...(hint ? [hint] : [])].join('\n'))}`;
}

/** Markdown for the job summary. All text goes in one code block, whose fence nothing in it can match. */
export function jobSummary(command: string, lines: string[]): string {
  const whole = Buffer.from(printable(lines.join('\n')));
  let text = whole.toString();
  if (whole.length > MOST_SUMMARY_BYTES) {
    // Cut from the middle, because the end has the totals and the digest.
    const head = whole.subarray(0, MOST_SUMMARY_BYTES * 0.9).toString();
    const tail = whole.subarray(-MOST_SUMMARY_BYTES * 0.1).toString();
    text = `${head}\n… the rest is in the log …\n${tail}`;
  }
  const longestRun = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  let fence = '`'.repeat(longestRun + 1);
  if (longestRun >= 20) {
    // Break up long runs of backticks instead, because Markdown readers differ on very long fences.
    fence = '```';
    text = text.replace(/``(?=`)/g, '`` ');
  }
  return `### provisioning ${command}\n\n${fence}diff\n${text}\n${fence}\n\n`;
}
