import { inspect } from 'node:util';
import { messageOf, type Position, type ProvisioningError } from '../../base/errors/error.js';
import { withoutSuggestion } from '../../base/errors/suggest.js';
import type { Masker } from './masker.js';

/** A copy of the error that shows no secret in any of its parts. */
export function maskError(error: ProvisioningError, masker: Masker): ProvisioningError {
  const message = masker.text(error.message);
  let hint = error.hint && masker.text(error.hint);
  // If the message held a secret, drop "Did you mean …?", which would show a word that is nearly the secret.
  if (hint && message !== error.message) hint = withoutSuggestion(hint);
  return error.with({
    message,
    hint,
    details: error.details.map((line) => masker.text(line)),
    position: error.position && maskPosition(error.position, masker),
    related: error.related.map((position) => maskPosition(position, masker)),
    cause: maskCause(error.cause, masker),
  });
}

function maskPosition(position: Position, masker: Masker): Position {
  const masked = { ...position, text: masker.text(position.text) };
  if (position.seeAlso) masked.seeAlso = maskPosition(position.seeAlso, masker);
  if (masked.text !== position.text) {
    // Mask the text before the caret as a stream. That holds back a partial secret, so a caret inside one lands on its
    // mask.
    const before = masker.stream().write(Buffer.from(position.text.slice(0, position.column - 1)));
    masked.shownColumn = before.toString().length + 1;
  }
  return masked;
}

/** Masks an error's cause, since `--debug` prints its stack, and a host program may print all of it. */
function maskCause(cause: unknown, masker: Masker): unknown {
  if (cause === undefined) return undefined;
  const printed = inspect(cause);
  if (masker.text(printed) === printed) return cause;
  const masked = new Error(masker.text(messageOf(cause)));
  if (cause instanceof Error) masked.stack = masker.text(cause.stack ?? '');
  return masked;
}
