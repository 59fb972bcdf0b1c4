import { stripVTControlCharacters } from 'node:util';
import type { Batching } from '../steps/batches/batching.js';
import { ProvisioningError } from '../errors/error.js';
import type { EventStream } from '../events/stream.js';
import type { ErrorContext } from '../report/errors.js';
import { randomId } from '../runner/place.js';
import type { Infra } from '../settings/infra.js';
import { resolvePath } from '../text/path.js';
import type { Launcher, Setting } from '../workflows/attempt.js';
import { Call } from './call.js';
import { handle } from './handlers.js';
import type { Flags } from '../command-line/flags.js';
import { Printer } from './printer.js';
import type { Request } from '../command-line/program.js';

const PATH_FLAGS = ['file', 'output', 'kubeconfig'] as const;

/** Keeps what a command would print, for the operation that runs it. */
class Capture extends Printer {
  printed: string[] = [];
  readonly failures: ProvisioningError[] = [];

  constructor(events: EventStream) {
    super({}, events);
  }

  override result(_: object, lines: () => string[]): void {
    this.printed = lines().map((line) => stripVTControlCharacters(line));
  }

  override fail(errors: ProvisioningError[], { step }: ErrorContext = {}): void {
    for (const error of errors) this.failures.push(step ? error.with({ message: `${step}: ${error.message}` }) : error);
  }

  /** The outer call hears of it through the events. */
  protected override warn(): void {}
}

/** What the calls inside one run share. */
interface Family {
  runId: string;
  answers: Map<string, Promise<string | undefined>>;
}

/** A call inside another, which shows and records its events. */
class NestedCall extends Call {
  private readonly asked = new Set<string>();

  constructor(
    request: Request,
    readonly capture: Capture,
    signal: AbortSignal,
    private readonly family: Family,
    private readonly batches: Batching | undefined,
  ) {
    super(request, capture, signal, family.runId);
  }

  override watch(): Promise<void> {
    return Promise.resolve();
  }

  protected override batching(): Batching | undefined {
    return super.batching() ?? this.batches;
  }

  /** A password is typed once per run, unless this call asks again because it was wrong. */
  protected override askSecret(question: string): Promise<string | undefined> {
    const { answers } = this.family;
    const answer = (this.asked.has(question) ? undefined : answers.get(question)) ?? super.askSecret(question);
    answers.set(question, answer);
    this.asked.add(question);
    return answer;
  }
}

/** Runs commands in this process, as part of the call `outer`, under one identity for the servers' locks. */
export function launcherFor(outer: Call, infra: Infra): Launcher {
  const family: Family = { runId: randomId(), answers: new Map() };
  const { provider, yes, debug, iptype, lockTimeout, parallel } = outer.flags;
  const inherited: Flags = { infra: infra.file, provider, yes, debug, iptype, lockTimeout, parallel };
  const inside = async <Result>(
    { events, signal }: Setting,
    request: Request,
    batching: Batching | undefined,
    work: (call: NestedCall) => Promise<Result>,
  ): Promise<Result> => {
    const flags: Record<string, unknown> = { ...inherited, ...request.flags };
    for (const name of PATH_FLAGS)
      if (typeof flags[name] === 'string') flags[name] = resolvePath(infra.folder, flags[name]);
    const call = new NestedCall({ ...request, flags }, new Capture(events), signal, family, batching);
    return work(call).finally(() => call.close());
  };
  return {
    withRun: (setting, work, batching) =>
      inside(setting, { ...outer.request, args: [], flags: {} }, batching, async (call) => {
        const run = await call.open('apply');
        call.problems.throwIfAny();
        return work(run);
      }),
    command: (setting, request, batching) =>
      inside(setting, request, batching, async (call) => {
        await handle(call);
        setting.signal.throwIfAborted();
        const { printed: lines, failures } = call.capture;
        if (call.status === 0) return { lines };
        const [first = new ProvisioningError('command_failed', `${request.name} exited with ${call.status}`)] =
          failures;
        const more = failures.length > 1 ? ` (and ${failures.length - 1} more)` : '';
        return { lines, failure: first.with({ message: first.message + more }) };
      }),
  };
}
