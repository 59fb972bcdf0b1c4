import type { ErrorCode } from './codes.js';

export interface Position {
  file: string;
  line: number;
  column: number;
  /** The line itself. */
  text: string;
  /** The column in `text`, if masking a secret has moved it. */
  shownColumn?: number;
  /** Where the other part was written, for a value that two files made together. */
  seeAlso?: Position;
}

export interface ErrorOptions {
  /** What to do about it. */
  hint?: string;
  position?: Position;
  /** Other places that take part, such as the first of two duplicates. */
  related?: Position[];
  /** Lines shown under the message, such as the end of a script's output. */
  details?: string[];
  /** True if the same request may succeed a little later. */
  transient?: boolean;
  cause?: unknown;
}

const BRAND = Symbol.for('provisioning.error');

/** The one error type. Codes are stable; wording is not. */
export class ProvisioningError extends Error {
  readonly code: ErrorCode;
  readonly hint: string | undefined;
  readonly position: Position | undefined;
  readonly related: Position[];
  readonly details: string[];
  readonly transient: boolean;

  constructor(code: ErrorCode, message: string, options: ErrorOptions = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.hint = options.hint;
    this.position = options.position;
    const related = [options.position?.seeAlso ?? [], options.related ?? []].flat();
    const byLocation = new Map(related.map((each) => [`${each.file}:${each.line}:${each.column}`, each]));
    this.related = [...byLocation.values()];
    this.details = options.details ?? [];
    this.transient = options.transient ?? false;
  }

  /** Recognises errors by their brand, because an outside provider throws them from another copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== ProvisioningError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return value instanceof Error && BRAND in value;
  }

  get [BRAND](): true {
    return true;
  }

  /** A copy with other wording or more context. */
  with(changes: ErrorOptions & { code?: ErrorCode; message?: string }): ProvisioningError {
    return new ProvisioningError(changes.code ?? this.code, changes.message ?? this.message, { ...this, ...changes });
  }
}

/** A code of Node.js or the operating system, such as ENOENT. */
type SystemCode = `E${Uppercase<string>}`;

export function hasCode(error: unknown, ...codes: (ErrorCode | SystemCode)[]): boolean {
  return error instanceof Error && 'code' in error && codes.some((code) => code === error.code);
}

/** Runs `work`. Returns undefined if it fails with one of these codes. */
export function ignoring<Result>(codes: SystemCode[], work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

/** Runs `work`. Returns undefined if it fails in any way. */
export function unlessThrows<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toProvisioningError(error: unknown): ProvisioningError {
  if (error instanceof ProvisioningError) return error;
  if (error instanceof Error && 'syscall' in error) {
    return new ProvisioningError('system_error', error.message, { cause: error });
  }
  // Node's HTTP client is WebAssembly, for which Node reserves 10 GB of addresses that it never uses.
  if (error instanceof RangeError && error.message.includes('Cannot allocate Wasm memory')) {
    return new ProvisioningError('system_error', 'the limit on address space (ulimit -v) is too low for Node.js', {
      cause: error,
      hint: 'Raise the limit, or set NODE_OPTIONS=--disable-wasm-trap-handler, with which Node.js reserves far less.',
    });
  }
  return new ProvisioningError('internal_error', messageOf(error), {
    cause: error,
    hint: 'This is a fault in provisioning. --debug shows where it happened.',
  });
}
