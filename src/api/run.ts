// The library's way to call a command. It prints nothing and asks nothing.
import { setMaxListeners } from 'node:events';
import { apiOptions } from '#validators';
import { COMMANDS } from '../commands/catalogue/catalogue.js';
import type { Flags } from '../commands/catalogue/flags.js';
import { nameOf, type CommandSpec } from '../commands/catalogue/spec.js';
import { Call, type Caller } from '../commands/call.js';
import type { Result } from '../commands/result.js';
import { ProvisioningError } from '../base/errors/error.js';
import { refusal, Refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { EventStream } from '../engine/events/stream.js';
import type { StepResult } from '../engine/graph/step.js';
import { dispatch } from '../workflows/table.js';
import type { ApplyOptions, RunReport, StepReport, ValidationReport } from './types.js';

export async function validate(options: ApplyOptions): Promise<ValidationReport> {
  const { servers, installs, unknown } = (await call('validate', options)).data as ValidationReport;
  return { servers, installs, unknown };
}

export async function run(name: 'plan' | 'apply' | 'destroy', options: ApplyOptions): Promise<RunReport> {
  const { steps = [], digest } = (await call(name, options)).report ?? {};
  return { ok: steps.every(({ error }) => !error), steps: steps.map(stepOf), digest };
}

async function call(name: string, options: ApplyOptions): Promise<Result> {
  checkOptions(options);
  if (options.expectPlan !== undefined && (name !== 'apply' || options.check))
    throw refusal('usage', 'the option expectPlan is only for apply, and not with check');
  const caller = callerFor(options);
  const { events, signal } = caller;
  const spec = COMMANDS.find((each) => nameOf(each) === name) as CommandSpec;
  try {
    const result = await Call.make({ name, spec, args: [], flags: flagsOf(options) }, caller, dispatch);
    signal.throwIfAborted();
    return result;
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Refusal) throw new Refusal(error.errors.map((each) => events.maskError(each)));
    throw error instanceof ProvisioningError ? events.maskError(error) : error;
  }
}

/** For callers without types. A misspelled `check` that was ignored could cost a server. */
function checkOptions({ signal, onProgress, confirm, ...data }: ApplyOptions): void {
  if (signal !== undefined && !(signal instanceof AbortSignal))
    throw refusal('usage', 'the option signal must be an AbortSignal');
  for (const [name, callback] of Object.entries({ onProgress, confirm })) {
    if (callback !== undefined && typeof callback !== 'function')
      throw refusal('usage', `the option ${name} must be a function`);
  }
  if (apiOptions.validate(data)) return;

  const [error] = apiOptions.validate.errors ?? [];
  const unknown = error?.params.additionalProperty as string | undefined;
  if (unknown === undefined)
    throw refusal('usage', `the option ${error?.instancePath.slice(1)} ${error?.message?.replace('NOT', 'not')}`);
  const known = [...Object.keys(apiOptions.schema.properties ?? {}), 'signal', 'onProgress', 'confirm'];
  throw refusal('usage', `there is no option "${unknown}"`, { hint: suggest(unknown, known) });
}

function flagsOf(options: ApplyOptions): Flags {
  const { servers, labels, lockTimeoutMs, provider, signal, onProgress, confirm, ...same } = options;
  return {
    ...same,
    server: servers,
    label: labels && Object.entries(labels).map((pair) => pair.join('=')),
    lockTimeout: lockTimeoutMs,
    provider: provider ?? (process.env.PROVISIONING_PROVIDER || undefined),
  };
}

function callerFor({ signal: given, onProgress, confirm }: ApplyOptions): Caller {
  const signal = AbortSignal.any(given ? [given] : []);
  setMaxListeners(0, signal);
  const events = new EventStream();
  events.subscribe((event) => {
    if (event.type === 'result') onProgress?.({ type: 'result', step: stepOf(event.result) });
    else if (event.type !== 'graph' && event.type !== 'graph-end') onProgress?.(event);
  });
  return {
    events,
    signal,
    askSecret: () => Promise.resolve(undefined),
    async confirm(losses) {
      const details = losses.map(({ text }) => text);
      const hint = 'Pass `confirm`.';
      if (!confirm) throw refusal('needs_confirmation', 'this would delete or replace something', { details, hint });
      if (!(await confirm(details))) throw refusal('declined', 'nothing was changed');
    },
  };
}

function stepOf({ id, action, status, reason, diff, durationMs, error }: StepResult): StepReport {
  return { id, action, status, reason, diff, durationMs, error };
}
