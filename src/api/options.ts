import { apiOptions } from '#validators';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import type { ApplyOptions } from './types.js';

/** For callers without types. A misspelled `check` that was ignored could cost a server. */
export function checkOptions({ signal, onProgress, confirm, ...data }: ApplyOptions): void {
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
