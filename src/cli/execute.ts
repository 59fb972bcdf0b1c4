import { setMaxListeners } from 'node:events';
import type { CommanderError } from 'commander';
import type { Request } from '../commands/catalogue/program.js';
import { usageHint } from '../commands/catalogue/hints.js';
import { Call } from '../commands/call.js';
import { statusOf } from '../commands/result.js';
import { toProvisioningError } from '../base/errors/error.js';
import { Refusal, refusal } from '../base/errors/problems.js';
import { dispatch } from '../workflows/table.js';
import { Printer } from './printer.js';
import { Terminal } from './terminal.js';

const SIGNAL_STATUS = { SIGINT: 130, SIGTERM: 143 };
/** Scripts get five seconds to end by themselves, so this is ample unless a server hangs. */
const WIND_DOWN_MS = 20_000;

/** `words` is the command line without the flags that were understood. */
export function refuseUsage({ code, message }: CommanderError, words: string[]): void {
  const end = process.argv.indexOf('--');
  const json = process.argv.slice(0, end < 0 ? undefined : end).includes('--json');
  const [cause = '', near] = message.replace(/^error: /, '').split('\n');
  const hasShownHelp = code === 'commander.help';
  process.exitCode = 2;
  if (hasShownHelp && !json) return;
  const hint =
    usageHint(cause, words) ?? near?.replace(/^\((.*)\)$/, '$1') ?? '--help lists the commands and their flags.';
  const printer = new Printer({ json });
  printer.fail(refusal('usage', hasShownHelp ? 'name a command' : cause, { hint }).errors);
  printer.flush();
}

/** Runs the command, prints its result, and exits. */
export async function execute(request: Request): Promise<never> {
  const { flags } = request;
  const interruption = new AbortController();
  setMaxListeners(0, interruption.signal);
  // Through the environment, a rehearsal also holds for the commands that a local script starts.
  flags.provider ??= process.env.PROVISIONING_PROVIDER || undefined;
  if (flags.provider !== undefined) process.env.PROVISIONING_PROVIDER = flags.provider;
  const printer = new Printer(flags);
  const terminal = new Terminal(request, printer, interruption.signal);
  let interruptedWith: number | undefined;

  const exit = async (status: number): Promise<never> => {
    if (interruptedWith !== undefined)
      printer.fail(refusal('interrupted', 'interrupted', { hint: terminal.afterInterruption }).errors);
    await printer.settle();
    process.exit(interruptedWith ?? status);
  };
  const fail = (error: unknown): number => {
    const errors = error instanceof Refusal ? error.errors : [toProvisioningError(error)];
    if (interruptedWith === undefined) printer.fail(errors);
    return error instanceof Refusal ? 2 : statusOf({ failures: errors.map((each) => ({ error: each })) });
  };
  const run = async (call: Call): Promise<number> => {
    const result = await dispatch(call);
    if (result.attach) return (await import('./attach.js')).attach(result.attach, flags.tty === true, printer);
    await result.stream?.((lines) => printer.stream(lines), printer.out);
    const failures = result.showsFailures && !flags.json ? [] : (result.failures ?? []);
    for (const { error, step } of failures) printer.fail([error], step, step && terminal.record?.logOf(step));
    printer.result(result, `${request.name}${flags.check ? ' --check' : ''}`);
    return statusOf(result);
  };

  for (const [signal, status] of Object.entries(SIGNAL_STATUS)) {
    process.on(signal, () => {
      // The first signal winds the run down. A second one ends it at once.
      setTimeout(() => void exit(status), interruptedWith === undefined ? WIND_DOWN_MS : 0);
      interruptedWith ??= status;
      interruption.abort();
    });
  }
  process.on('uncaughtException', (error) => {
    fail(error);
    void exit(1);
  });
  return exit(await Call.make(request, terminal, run).catch(fail));
}
