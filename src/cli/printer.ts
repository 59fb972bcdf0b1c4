import { appendFileSync } from 'node:fs';
import type { Result } from '../commands/result.js';
import { messageOf, type ProvisioningError } from '../base/errors/error.js';
import { EventStream } from '../engine/events/stream.js';
import { describeError, errorJson, type Failure } from '../report/errors.js';
import { annotation, jobSummary } from '../report/github.js';
import type { LiveProgress } from '../report/live.js';
import { PLAIN_SCREEN, screenOf, type Screen } from '../report/style.js';
import { wrap } from '../report/width.js';
import { oneLine } from '../base/text/printable.js';

/** Beyond this many, errors are only counted; --json has them all. */
const MOST_ERRORS = 50;
/** Most steps of these are unchanged. For the others, such as `service start`, that a step is unchanged is news. */
const BRIEF_COMMANDS = [
  'plan',
  'apply',
  'taskserv install',
  'cluster install',
  'bundle apply',
  'topology scale',
  'server upgrade',
];

/** All that a command prints. Results go to standard output, and the rest to standard error. */
export class Printer {
  readonly out = screenOf(process.stdout);
  readonly err = screenOf(process.stderr);
  readonly events = new EventStream();
  live: LiveProgress | undefined;
  /** Read at the start, since the live display sets `isTTY` on a pipe too. */
  private readonly isForTerminal = process.stdout.isTTY;
  private document: object | undefined;
  private lines: string[] = [];
  private readonly failures: Failure[] = [];
  private readonly warnings: string[] = [];
  private summary: { command: string; describe: (screen: Screen) => string[] } | undefined;
  private unwritten = '';
  private hasFlushed = false;

  constructor(private readonly flags: { json?: boolean; debug?: boolean; verbose?: boolean }) {
    this.events.subscribe((event) => event.type === 'warning' && this.warn(event.message));
  }

  /** Keeps the result, to print it last, after any errors. Steps also go in the job summary of GitHub Actions. */
  result(result: Result, command: string): void {
    this.document = result.data;
    const { json, verbose, debug } = this.flags;
    const isBrief = this.isForTerminal && !verbose && !debug && BRIEF_COMMANDS.includes(command);
    if (!json) this.lines = result.text({ ...this.out, isBrief });
    if (result.report) this.summary = { command, describe: (screen) => result.text(screen) };
  }

  /** Prints lines at once, and waits while the reader is behind. Returns false once nobody reads any more. */
  async stream(lines: string[]): Promise<boolean> {
    if (lines.length === 0) return true;
    return new Promise((resolve) => process.stdout.write(`${lines.join('\n')}\n`, (error) => resolve(!error)));
  }

  fail(errors: ProvisioningError[], step?: string, log?: string): void {
    for (const error of errors) this.failures.push({ error, step, log });
  }

  /** Thousands of steps report at once, so their lines share one write. */
  progress(text: string): void {
    if (this.unwritten === '' && text !== '') setImmediate(() => this.writeProgress());
    this.unwritten += text;
  }

  /** Hides the live display while `work` uses the terminal. */
  async aside<Result>(work: () => Promise<Result> | Result): Promise<Result> {
    this.writeProgress();
    return this.live ? this.live.suspended(work) : work();
  }

  flush(): void {
    if (this.hasFlushed) return;
    this.hasFlushed = true;
    const { json, debug } = this.flags;
    const errors = this.failures.map((each) => ({ ...each, error: this.events.maskError(each.error) }));
    const shown = errors.slice(0, MOST_ERRORS);
    const blocks = shown.map((each) => describeError(each, this.err, debug).join('\n'));
    if (errors.length > MOST_ERRORS)
      blocks.push(`… and ${errors.length - MOST_ERRORS} more errors, which --json lists.`);
    this.writeProgress();
    if (process.env.GITHUB_ACTIONS === 'true') this.tellGitHub(shown);
    if (blocks.length > 0) process.stderr.write(`${blocks.join('\n\n')}\n${this.lines.length > 0 ? '\n' : ''}`);
    if (!json) {
      if (this.lines.length > 0) process.stdout.write(`${this.lines.join('\n')}\n`);
      return;
    }
    const document = {
      ok: errors.length === 0,
      ...(this.document ?? { steps: [] }),
      errors: errors.map(errorJson),
      ...(this.warnings.length > 0 && { warnings: this.warnings }),
    };
    // Escaped, so that a CI system finds no command of its own in text from a server.
    const text = JSON.stringify(document, null, 2).replace(
      /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]|#(?=#(vso|teamcity)?\[)/g,
      (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    process.stdout.write(`${text}\n`);
  }

  /** Prints the result, and waits until all of it has left. */
  async settle(): Promise<void> {
    await this.live?.clear();
    this.flush();
    await Promise.all(
      [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
    );
  }

  private warn(message: string): void {
    this.warnings.push(message);
    const text = wrap(`warning: ${oneLine(message)}`, this.err.width - 2)
      .join('\n  ')
      .replace('warning:', this.err.colour.yellow('warning:'));
    void this.aside(() => process.stderr.write(`${text}\n`));
  }

  private tellGitHub(errors: Failure[]): void {
    const { GITHUB_WORKSPACE: workspace = process.cwd(), GITHUB_STEP_SUMMARY: file } = process.env;
    for (const each of errors) process.stderr.write(`${annotation(each, workspace)}\n`);
    if (!file || !this.summary) return;
    const failures = errors.flatMap(({ error, step }) => ['', ...describeError({ error, step }, PLAIN_SCREEN)]);
    try {
      appendFileSync(file, jobSummary(this.summary.command, [...this.summary.describe(PLAIN_SCREEN), ...failures]));
    } catch (error) {
      this.warn(`the job summary cannot be written: ${messageOf(error)}`);
    }
  }

  private writeProgress(): void {
    if (this.unwritten !== '') process.stderr.write(this.unwritten);
    this.unwritten = '';
  }
}
