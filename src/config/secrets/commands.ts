// Secrets that a program prints, such as the command line of a password manager.
import { ProvisioningError } from '../../base/errors/error.js';
import { LIMITS } from '../../base/limits.js';
import type { Operator } from '../../base/operator.js';
import { decodeText } from '../../base/text/decode.js';

/** Long enough to unlock a password manager by hand. */
const TIMEOUT_MS = 2 * 60_000;

/** A program ends its line, and that is no part of the value. A text of several lines, such as a key, stays whole. */
export const withoutLineEnd = (text: string): string => text.replace(/^([^\r\n]*)\r?\n$/, '$1');

/** Runs the command with no shell, and masks what it prints. A failure is returned, not thrown. */
export async function readFromCommand(
  name: string,
  [program = '', ...args]: string[],
  cwd: string,
  operator: Operator,
): Promise<string | ProvisioningError> {
  const { execa } = await import('execa');
  const options = { cwd, timeout: TIMEOUT_MS, maxBuffer: LIMITS.outputBytes, stripFinalNewline: false };
  const result = await execa(program, args, { ...options, stdin: 'ignore', encoding: 'buffer', reject: false });
  const [printed, errors] = [result.stdout, result.stderr].map((bytes) => decodeText(Buffer.from(bytes ?? '')));
  const value = withoutLineEnd(printed ?? '');
  if (value.trim() !== '') operator.mask(value);
  if (!result.failed && value.trim() !== '') return value;

  let reason = printed === undefined ? 'printed what is not text' : 'printed nothing';
  if (result.failed) reason = `failed (${result.exitCode ?? result.code ?? result.signal})`;
  if (result.code === 'ENOENT') reason = 'is not on PATH';
  if (result.timedOut) reason = 'did not finish in two minutes';
  if (result.isMaxBuffer) reason = 'printed too much';
  return new ProvisioningError('secret_command_failed', `cannot read the secret ${name}: ${program} ${reason}`, {
    details: errors?.split('\n').filter(Boolean).slice(-5),
  });
}
