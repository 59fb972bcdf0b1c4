import { LIMITS } from '../limits.js';
import type { ErrorCode } from './codes.js';
import { ProvisioningError, toProvisioningError, type ErrorOptions } from './error.js';

/** Mistakes found before anything was touched. The command exits with 2. */
export class Refusal extends Error {
  constructor(readonly errors: ProvisioningError[]) {
    super(errors.map((error) => error.message).join('\n'));
  }
}

export function refusal(code: ErrorCode, message: string, options?: ErrorOptions): Refusal {
  return new Refusal([new ProvisioningError(code, message, options)]);
}

/** The first error of what was thrown, for callers that can report only one. */
export const firstErrorOf = (thrown: unknown): ProvisioningError =>
  toProvisioningError(thrown instanceof Refusal ? thrown.errors[0] : thrown);

/** Collects mistakes, so that all of them are reported at once. */
export class Problems {
  private readonly found = new Map<string, ProvisioningError>();
  private dropped = 0;

  get size(): number {
    return this.found.size + this.dropped;
  }

  add(code: ErrorCode, message: string, options?: ErrorOptions): void {
    this.include(new ProvisioningError(code, message, options));
  }

  /** Adds an error unless it is a repeat. A mistake in a shared default or template comes up once per server. */
  include(error: ProvisioningError): void {
    const { file, line, column } = error.position ?? {};
    const key = JSON.stringify([file, line, column, error.message]);
    if (this.found.has(key)) return;
    if (this.found.size < LIMITS.mistakes) this.found.set(key, error);
    else this.dropped++;
  }

  /** Runs `check`. If it throws a mistake, adds that and returns undefined. */
  attempt<Result>(check: () => Result): Result | undefined {
    try {
      return check();
    } catch (error) {
      return this.note(error);
    }
  }

  /** Adds what was thrown, if it is a mistake or a refusal. Anything else is thrown again. */
  note(error: unknown): undefined {
    if (error instanceof Refusal) error.errors.forEach((each) => this.include(each));
    else if (error instanceof ProvisioningError) this.include(error);
    else throw error;
    return undefined;
  }

  /** In the order of the files. */
  errors(): ProvisioningError[] {
    const errors = [...this.found.values()].sort(byPosition);
    if (this.dropped > 0)
      errors.push(new ProvisioningError('over_limit', `there are over ${LIMITS.mistakes} mistakes`));
    return errors;
  }

  throwIfAny(): void {
    if (this.found.size > 0) throw new Refusal(this.errors());
  }
}

function byPosition({ position: a }: ProvisioningError, { position: b }: ProvisioningError): number {
  if (!a || !b) return Number(!a) - Number(!b);
  return a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column;
}
