import type { Batching } from '../steps/batches/batching.js';
import { Problems, refusal } from '../errors/problems.js';
import type { Confirm, Report } from '../operations/execute.js';
import type { Selectors } from '../operations/select.js';
import { openWorkspace } from '../operations/workspace.js';
import type { Operator } from '../operator.js';
import { plainProgress } from '../report/plain.js';
import { RunRecord } from '../report/run-record.js';
import { describeReport, stepJson } from '../report/steps.js';
import type { Screen } from '../report/style.js';
import type { LoadOptions } from '../settings/load.js';
import { startRun, type Phase, type Run } from '../steps/run.js';
import { oneLine } from '../text/printable.js';
import { count } from '../text/words.js';
import { batchingOfFlags } from './batching.js';
import type { Flags } from '../command-line/flags.js';
import { boundHeapFor } from './memory.js';
import type { Printer } from './printer.js';
import type { Request } from '../command-line/program.js';
import { ask, hasTerminal } from './prompt.js';

const MOST_LOSSES = 15;

export type Handler = (call: Call) => Promise<void> | void;

/** One call of a command: what was asked, and the ways to the infra and to the operator. */
export class Call {
  readonly args: string[];
  readonly flags: Flags;
  /** Mistakes found so far. An operation adds its own, and refuses before it touches anything. */
  readonly problems = new Problems();
  status = 0;
  /** What to tell an operator who interrupts it. */
  afterInterruption = 'The same command, run again, finishes the job.';
  private run: Run | undefined;
  private record: RunRecord | undefined;

  constructor(
    readonly request: Request,
    readonly printer: Printer,
    readonly signal: AbortSignal,
    /** Given for a command inside a workflow. */
    private readonly runId?: string,
  ) {
    ({ args: this.args, flags: this.flags } = request);
  }

  /** `hosts` are further values of --server, from the arguments. */
  selectors(hosts: string[] = []): Selectors {
    return { servers: [...hosts, ...(this.flags.server ?? [])], labels: this.flags.label ?? [] };
  }

  /** The values of --input. */
  inputs(): Record<string, string> {
    const pairs = (this.flags.input ?? []).map((pair) => {
      const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
      // The text is not quoted, since it may be a secret.
      if (key === undefined) throw refusal('usage', '--input takes NAME=VALUE');
      return [key, value] as const;
    });
    return Object.fromEntries(pairs);
  }

  /** Loads the infra. --check turns any phase into the offline one. */
  async open(wanted: Phase, loading: LoadOptions = {}): Promise<Run> {
    const { flags, printer, signal } = this;
    const { events } = printer;
    const phase = flags.check ? 'check' : wanted;
    const operator: Operator = {
      warn: (message) => events.warn(message),
      mask: (secret) => events.masker.add(secret),
      askSecret: (question) => this.askSecret(question),
    };
    const { runId } = this;
    const batching = this.batching();
    const options = { ...flags, ...loading, runId, lockTimeoutMs: flags.lockTimeout, offline: phase === 'check' };
    const workspace = await openWorkspace({ events, operator, signal }, options, this.problems);
    if (phase !== 'check') boundHeapFor(workspace.infra.servers.size);
    return (this.run = startRun(workspace, phase, { ...flags, mode: flags.mode || undefined, batching }));
  }

  /** Loads the infra, runs an operation with its progress shown and recorded, and reports its steps. */
  async perform(phase: Phase, operation: (run: Run) => Promise<Report>, { plain = false } = {}): Promise<Report> {
    const run = await this.open(phase);
    await this.watch(run, { plain });
    const report = await operation(run);
    this.report(report);
    return report;
  }

  /** `folder` names a run's record that exists already, to add to. */
  async watch(
    run: Run,
    { progress = true, plain = false, folder = undefined as string | undefined } = {},
  ): Promise<void> {
    const { printer, flags } = this;
    if (run.phase === 'check') return;
    const record = (this.record = new RunRecord(
      run.infra.folder,
      this.request.name,
      (message) => run.events.warn(message),
      folder,
    ));
    run.events.subscribe((event) => record.handle(event));
    if (!progress) return;
    if (plain || !process.stderr.isTTY || process.env.CI || process.env.TERM === 'dumb' || flags.debug) {
      run.events.subscribe(plainProgress((text) => printer.progress(text)));
      return;
    }
    const live = (printer.live = new (await import('../report/live.js')).LiveProgress());
    run.events.subscribe((event) => live.handle(event));
  }

  report(report: Report): void {
    const { steps, digest, servers, keptVolumes } = report;
    this.failSteps(report);
    const volumes = keptVolumes?.map(({ sizeGb, ...rest }) => ({ ...rest, size_gb: sizeGb }));
    const document = { steps: steps.map(stepJson), digest, servers, ...(volumes?.length && { kept_volumes: volumes }) };
    const describe = (screen: Screen): string[] => describeReport(report, screen, performance.now());
    this.printer.result(document, () => describe(this.printer.out));
    this.printer.summarize(`${this.request.name}${this.flags.check ? ' --check' : ''}`, describe);
  }

  failSteps({ steps }: Pick<Report, 'steps'>): void {
    const failed = steps.flatMap(({ id, error }) => (error ? [{ id, error }] : []));
    for (const { id, error } of failed) this.printer.fail([error], { step: id, log: this.record?.logOf(id) });
    if (failed.length > 0) this.status = failed.every(({ error }) => error.code === 'lock_held') ? 4 : 1;
  }

  readonly confirm: Confirm = async (losses) => {
    if (this.flags.yes) return;
    // Servers and volumes are always listed. Of the rest, a long list shows only its start.
    const minor = losses.filter(({ isData }) => !isData);
    const hidden = new Set(minor.length > MOST_LOSSES + 1 ? minor.slice(MOST_LOSSES) : []);
    const shown = losses.filter((loss) => !hidden.has(loss)).map(({ text }) => text);
    if (hidden.size > 0) shown.push(`… and ${hidden.size} more, none of them a server or a volume`);
    const what = `this would make ${count(losses.length, 'removal')} in the infra ${this.run?.infra.name}`;
    if (!hasTerminal())
      throw refusal('needs_confirmation', what, {
        details: shown,
        hint: 'There is no terminal to ask on. --yes confirms it.',
      });
    const answer = await this.printer.aside(() => {
      process.stderr.write(`T${what.slice(1)}:\n${shown.map((loss) => `  - ${oneLine(loss)}\n`).join('')}`);
      return ask('Go on? [y/N] ', this.signal);
    });
    if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw refusal('declined', 'nothing was changed');
  };

  protected batching(): Batching | undefined {
    return batchingOfFlags(this.flags);
  }

  protected async askSecret(question: string): Promise<string | undefined> {
    if (!hasTerminal()) return undefined;
    return this.printer.aside(() => ask(`${oneLine(question).replace(/:? *$/, ':')} `, this.signal, { hidden: true }));
  }

  async close(): Promise<void> {
    await this.run?.hosts.close();
  }
}
