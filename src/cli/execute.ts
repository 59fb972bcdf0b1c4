import { setMaxListeners } from 'node:events';
import type { CommanderError } from 'commander';
import { toProvisioningError } from '../errors/error.js';
import { Refusal, refusal } from '../errors/problems.js';
import { Call } from './call.js';
import { handle } from './handlers.js';
import { Printer } from './printer.js';
import type { Request } from '../command-line/program.js';

const SIGNAL_STATUS = { SIGINT: 130, SIGTERM: 143 };
/** Scripts get five seconds to end by themselves, so this is ample unless a server hangs. */
const WIND_DOWN_MS = 20_000;

export function refuseUsage({ code, message }: CommanderError): void {
  const end = process.argv.indexOf('--');
  const json = process.argv.slice(0, end < 0 ? undefined : end).includes('--json');
  const [cause = '', near] = message.replace(/^error: /, '').split('\n');
  const hasShownHelp = code === 'commander.help';
  process.exitCode = 2;
  if (hasShownHelp && !json) return;
  const hint = near?.replace(/^\((.*)\)$/, '$1') ?? '--help lists the commands and their flags.';
  const printer = new Printer({ json });
  printer.fail(refusal('usage', hasShownHelp ? 'name a command' : cause, { hint }).errors);
  printer.flush();
}

export async function execute(request: Request): Promise<never> {
  const interruption = new AbortController();
  setMaxListeners(0, interruption.signal);
  // Through the environment, a rehearsal also holds for the commands that a local script starts.
  request.flags.provider ??= process.env.PROVISIONING_PROVIDER || undefined;
  if (request.flags.provider !== undefined) process.env.PROVISIONING_PROVIDER = request.flags.provider;
  const printer = new Printer(request.flags);
  const call = new Call(request, printer, interruption.signal);
  let interruptedWith: number | undefined;
  const exit = async (status: number): Promise<never> => {
    await printer.settle();
    process.exit(status);
  };
  const fail = (error: unknown): void => {
    if (interruptedWith !== undefined) return;
    printer.fail(error instanceof Refusal ? error.errors : [toProvisioningError(error)]);
    call.status = error instanceof Refusal ? 2 : toProvisioningError(error).code === 'lock_held' ? 4 : 1;
  };
  const stop = (): Promise<never> => {
    printer.fail(refusal('interrupted', 'interrupted', { hint: call.afterInterruption }).errors);
    return exit(interruptedWith ?? 1);
  };
  for (const [signal, status] of Object.entries(SIGNAL_STATUS)) {
    process.on(signal, () => {
      if (interruptedWith !== undefined) return void stop();
      interruptedWith = status;
      interruption.abort();
      setTimeout(() => void stop(), WIND_DOWN_MS);
    });
  }
  process.on('uncaughtException', (error) => {
    fail(error);
    void exit(interruptedWith ?? 1);
  });

  try {
    await handle(call);
  } catch (error) {
    fail(error);
  }
  await call.close();
  return interruptedWith === undefined ? exit(call.status) : stop();
}
