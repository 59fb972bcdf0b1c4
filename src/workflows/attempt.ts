import type { WorkSettings } from '../../schemas/source/workflow.js';
import type { Io } from '../engine/unit.js';
import type { EventStream } from '../engine/events/stream.js';
import type { Checkpoint, Line, Outputs } from './checkpoint.js';
import type { Work } from './workflow.js';

/** Where one attempt's events go, and what ends it. */
export interface OperationContext {
  events: EventStream;
  signal: AbortSignal;
}

/** One try at a piece of work. */
export interface OperationAttempt extends OperationContext {
  work: Work;
  /** With every reference resolved. */
  settings: WorkSettings;
  /** `VAR_<KEY>` → text. */
  variables: Record<string, string>;
  io: Pick<Io, 'progress' | 'output'>;
  checkpoint: Checkpoint;
  /** Writes to the checkpoint, without secrets. */
  note(line: Line): void;
}

export interface Done {
  outputs: Outputs;
  reason: string | undefined;
  changed: boolean;
}
