// The state of one render: its dialect, its limits, its remarks, and the rules for values that are not set.
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { spell } from './formats/spelling.js';
import type { Dialect } from './syntax/options.js';
import type { Span } from './syntax/tree.js';
import { isDict, isTruthy, kindOf, Unset, type Dict, type Value } from './values.js';

/** What a template says with `warn` or `fail`, or a likely mistake in it, which has a position. */
export interface Remark {
  kind: 'warn' | 'fail';
  message: string;
  position?: Position;
}

const MOST_REMARKS = 20;
/** The heap is measured each time that values of this size in all have been made. */
const MEASURING_INTERVAL = 4_000_000;
const LONGEST_TEXT = 2 * LIMITS.renderedBytes;
const LONGEST_LIST = 8_000_000;

const HINTS = {
  ansible: "Give it in the package's defaults.yaml, or in the settings.",
  default: 'Templates see infra, vars, server, servers and cluster. "| default(…)" allows a missing value.',
  empty: "A key without a value counts as not set. Give it one, or write '' for an empty text.",
};

/** Thrown where a value that is not set is used. */
export class UnsetError extends ProvisioningError {
  constructor(
    readonly value: Unset,
    position: Position,
    hint: string,
  ) {
    super('template_error', `${value.name} ${value.kind === 'empty' ? 'has no value' : 'is undefined'}`, {
      position,
      hint,
    });
  }
}

export class Context {
  readonly isAnsible: boolean;
  private steps = 0;
  private madeSinceMeasuring = 0;
  private firstHeapBytes: number | undefined;
  private readonly warnedAt = new Set<Span>();

  constructor(
    readonly dialect: Dialect,
    /** The expression that is being evaluated, at which errors point. */
    public span: Span,
    private readonly remarks: Remark[],
  ) {
    this.isAnsible = dialect === 'ansible';
  }

  error(message: string, hint?: string): ProvisioningError {
    return new ProvisioningError('template_error', message, { position: positionOf(this.span), hint });
  }

  /** For what Ansible can do and this cannot. */
  unsupported(what: string, hint?: string): ProvisioningError {
    return this.error(`${what} is not supported`, hint);
  }

  remark(remark: Remark): void {
    if (this.remarks.filter(({ kind }) => kind === remark.kind).length < MOST_REMARKS) this.remarks.push(remark);
  }

  /** Notes a likely mistake, once for each place. */
  warn(message: string, span = this.span): void {
    if (this.dialect === 'sorted' || this.warnedAt.has(span)) return;
    this.warnedAt.add(span);
    this.remark({ kind: 'warn', message, position: positionOf(span) });
  }

  unset(name?: string): Unset {
    return new Unset('undefined', this.span, name);
  }

  /** Throws for an undefined value. */
  require<Given extends Value>(value: Given): Given {
    if (value instanceof Unset && value.kind === 'undefined') throw this.unsetError(value);
    return value;
  }

  /** For a use of an undefined value that Ansible refuses, and that the default dialect has always let pass. */
  tolerate(value: Value): void {
    if (!(value instanceof Unset) || value.kind !== 'undefined') return;
    if (this.isAnsible) throw this.unsetError(value);
    this.warn(`${value.name} is undefined. If it may be, add "| default(…)"`, value.span);
  }

  unsetError(value: Unset): UnsetError {
    const usual = this.isAnsible ? HINTS.ansible : HINTS.default;
    return new UnsetError(value, positionOf(value.span ?? this.span), value.kind === 'empty' ? HINTS.empty : usual);
  }

  text(value: Value): string {
    if (typeof value === 'string') return value;
    if (!(value instanceof Unset)) return spell(this, value);
    if (value.kind === 'empty') throw this.unsetError(value);
    this.tolerate(value);
    return '';
  }

  /** For an `if`. */
  isTrue(value: Value): boolean {
    if (!this.isAnsible && typeof value === 'string' && /^(no|off|false)$/i.test(value))
      this.warn('this is a text that reads as no, but any text counts as true. Add "| bool"');
    return isTruthy(this.require(value));
  }

  /** What a loop over the value goes through. */
  items(value: Value): Value[] {
    if (Array.isArray(value)) return value;
    if (typeof value === 'string') return this.made([...value]);
    if (isDict(value)) return [...value.keys()];
    if (this.require(value) instanceof Unset || (value === null && !this.isAnsible)) return [];
    throw this.mismatch(value, 'a list');
  }

  integer(value: Value): number {
    if (typeof value === 'bigint' || typeof value === 'boolean' || Number.isInteger(value)) return Number(value);
    throw this.mismatch(value, 'a whole number');
  }

  dict(value: Value): Dict {
    if (isDict(value)) return value;
    throw this.mismatch(value, 'a map');
  }

  mismatch(value: Value, wanted: string): ProvisioningError {
    if (value instanceof Unset) return this.unsetError(value);
    return this.error(`expected ${wanted}, and got ${kindOf(value)}`);
  }

  newDict(entries: Iterable<[Value, Value]>): Dict {
    const list = [...entries];
    for (const [key] of list) if (key !== null && typeof key === 'object') throw this.mismatch(key, 'a plain key');
    return new Map(this.dialect === 'sorted' ? list.sort(byKey) : list);
  }

  step(count = 1): void {
    this.steps += count;
    if (this.steps <= LIMITS.templateWork) return;
    throw this.error(`the template takes over ${LIMITS.templateWork} steps`).with({ code: 'over_limit' });
  }

  /** Counts a new value against the limit on memory. */
  made<Made extends Value>(value: Made): Made {
    if (typeof value === 'string') this.reserve(value.length, 'text');
    else if (Array.isArray(value)) this.reserve(value.length, 'list');
    return value;
  }

  /** Call it before making a text or list that may be far larger than what it is made of. */
  reserve(length: number, kind: 'text' | 'list'): void {
    if (length > (kind === 'text' ? LONGEST_TEXT : LONGEST_LIST)) throw this.outOfMemory();
    this.madeSinceMeasuring += length;
    if (this.madeSinceMeasuring < MEASURING_INTERVAL) return;
    this.madeSinceMeasuring = 0;
    const { heapUsed } = process.memoryUsage();
    this.firstHeapBytes ??= heapUsed;
    if (heapUsed - this.firstHeapBytes > LIMITS.templateMemoryBytes) throw this.outOfMemory();
  }

  outOfMemory(): ProvisioningError {
    const excess = `it nests too deeply, makes too long a value, or its need for memory is over ${formatBytes(LIMITS.templateMemoryBytes)}`;
    return this.error(`the template cannot be rendered: ${excess}`).with({ code: 'over_limit' });
  }
}

const positionOf = ({ source, start }: Span): Position => source.positionAt(start);

export const byKey = ([a]: [Value, Value], [b]: [Value, Value]): number => ((a ?? '') < (b ?? '') ? -1 : 1);
