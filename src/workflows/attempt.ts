import type { WorkSettings } from '../../schemas/source/workflow.js';
import type { Batching } from '../steps/batches/batching.js';
import type { Request } from '../command-line/program.js';
import type { ProvisioningError } from '../errors/error.js';
import type { EventStream } from '../events/stream.js';
import type { StepContext } from '../graph/step.js';
import type { Run } from '../steps/run.js';
import type { Checkpoint, Line, Outputs } from './checkpoint.js';
import type { Work } from './workflow.js';

/** Where one attempt's events go, and what ends it. */
export interface Setting {
  events: EventStream;
  signal: AbortSignal;
}

/** The command line, as a workflow uses it. Each call reads the files and observes afresh, as part of the same run. */
export interface Launcher {
  withRun<Result>(setting: Setting, work: (run: Run) => Promise<Result>, batching?: Batching): Promise<Result>;
  command(setting: Setting, request: Request, batching: Batching | undefined): Promise<CommandResult>;
}

interface CommandResult {
  lines: string[];
  /** Its first error, unless it exited with 0. */
  failure?: ProvisioningError;
}

/** One try at a piece of work. */
export interface Attempt extends Setting {
  work: Work;
  /** With every reference resolved. */
  settings: WorkSettings;
  /** `VAR_<KEY>` → text. */
  variables: Record<string, string>;
  context: Pick<StepContext, 'progress' | 'output'>;
  checkpoint: Checkpoint;
  /** Writes to the checkpoint, without secrets. */
  note(line: Line): void;
}

export interface Done {
  outputs: Outputs;
  reason: string | undefined;
  changed: boolean;
}
