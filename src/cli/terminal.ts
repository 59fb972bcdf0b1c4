import { addAbortSignal, Writable } from 'node:stream';
import pLimit from 'p-limit';
import type { Request } from '../commands/catalogue/program.js';
import type { Caller, Watching } from '../commands/call.js';
import type { Loss } from '../engine/unit.js';
import { refusal } from '../base/errors/problems.js';
import type { EventStream } from '../engine/events/stream.js';
import type { Workspace } from '../hosts/workspace.js';
import { Heartbeat } from '../report/heartbeat.js';
import { plainProgress } from '../report/plain.js';
import { RunRecord } from '../report/run-record.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { oneLine } from '../base/text/printable.js';
import { count } from '../base/text/words.js';
import { boundHeapFor } from './memory.js';
import type { Printer } from './printer.js';

const MOST_LOSSES = 15;
const oneAtATime = pLimit(1);

/** The operator at the command line, as the caller of a command. */
export class Terminal implements Caller {
  readonly events: EventStream;
  afterInterruption = 'The same command, run again, finishes the job.';
  record: RunRecord | undefined;

  constructor(
    private readonly request: Request,
    private readonly printer: Printer,
    readonly signal: AbortSignal,
  ) {
    this.events = printer.events;
  }

  async watch({ infra }: Workspace, { progress, isQuiet, folder, afterInterruption }: Watching): Promise<void> {
    const { events, printer, request } = this;
    boundHeapFor(infra.servers.size);
    this.afterInterruption = afterInterruption ?? this.afterInterruption;
    const record = new RunRecord(infra.folder, request.name, (message) => events.warn(message), folder);
    this.record = record;
    events.subscribe((event) => record.handle(event));

    const isVerbose = request.flags.verbose === true || request.flags.debug === true;
    const isLog = !process.stderr.isTTY || Boolean(process.env.CI);
    const isLive = !isLog && process.env.TERM !== 'dumb' && !isVerbose;
    if (isLive && progress !== 'lines') {
      const live = new (await import('../report/live.js')).LiveProgress();
      printer.live = live;
      events.subscribe((event) => live.handle(event));
      return;
    }
    const heartbeat = isLog ? new Heartbeat((text) => printer.progress(text)) : undefined;
    if (heartbeat) events.subscribe((event) => heartbeat.handle(event));
    if (progress === 'terminal') return;
    const write = (text: string): void => {
      if (text !== '') heartbeat?.postpone();
      printer.progress(text);
    };
    events.subscribe(plainProgress(write, (id) => isVerbose || (progress === 'lines' && !isQuiet?.(id))));
  }

  async confirm(losses: Loss[], infraName: string, signal: AbortSignal): Promise<void> {
    // Servers and volumes are always listed. Of the rest, a long list shows only its start.
    const minor = losses.filter(({ isData }) => !isData);
    const hidden = new Set(minor.length > MOST_LOSSES + 1 ? minor.slice(MOST_LOSSES) : []);
    const shown = losses.filter((loss) => !hidden.has(loss)).map(({ text }) => text);
    if (hidden.size > 0) shown.push(`… and ${hidden.size} more, none of them a server or a volume`);
    const noun = losses.every(({ isRestore }) => isRestore) ? 'restore' : 'removal';
    const what = `would make ${count(losses.length, noun)} in the infra ${infraName}`;
    if (!hasTerminal())
      throw refusal('needs_confirmation', `this ${what}`, {
        details: shown,
        hint: 'There is no terminal to ask on. --yes confirms it.',
      });
    const answer = await this.printer.aside(() => {
      process.stderr.write(`This ${what}:\n${shown.map((loss) => `  - ${oneLine(loss)}\n`).join('')}`);
      return oneAtATime(() => ask('Go on? [y/N] ', signal));
    });
    if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw refusal('declined', 'nothing was changed');
  }

  showProgress(): void {
    this.events.subscribe(
      plainProgress(
        (text) => this.printer.progress(text),
        () => true,
      ),
    );
  }

  async readInput(question: string): Promise<Buffer> {
    if (process.stdin.isTTY) return Buffer.from((await this.askSecret(question, this.signal)) ?? '');
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of addAbortSignal(this.signal, process.stdin) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > LIMITS.outputBytes)
        throw refusal('over_limit', `the input is over ${formatBytes(LIMITS.outputBytes)}`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  async askSecret(question: string, signal: AbortSignal): Promise<string | undefined> {
    if (!hasTerminal()) return undefined;
    const prompt = `${oneLine(question).replace(/:? *$/, ':')} `;
    return this.printer.aside(() => oneAtATime(() => ask(prompt, signal, { hidden: true })));
  }
}

const hasTerminal = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY);

/** Undefined if the input ends, or the command is interrupted, before an answer. */
function ask(question: string, signal: AbortSignal, { hidden = false } = {}): Promise<string | undefined> {
  return new Promise((resolve) => {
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
  });
}
