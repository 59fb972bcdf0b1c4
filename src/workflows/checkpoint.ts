import { closeSync, existsSync, fdatasyncSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { isTree } from '../config/yaml/tree.js';
import { CHECKPOINT_FILE, runFolder, runIds } from '../report/run-record.js';
import { parseJson } from '../base/text/json.js';
import { isAlive, type ProcessMark } from './processes.js';

const FORMAT = 1;

/** Null stands for a value that held a secret, and so was not written down. */
export type Outputs = Record<string, string | null>;

interface Header {
  workflow: string;
  digest: string;
  /** As given on the command line. */
  inputs: Outputs;
  provider: string | null;
  started: string;
  operations: string[];
}

export type Ending = 'succeeded' | 'failed' | 'rolled_back' | 'interrupted';

export type Line =
  | { event: 'begin'; process: ProcessMark }
  | {
      event: 'step';
      id: string;
      status: OperationState['status'];
      reason?: string;
      outputs?: Outputs;
      durationMs?: number;
    }
  | { event: 'server'; id: string; hostname: string; outputs: Outputs }
  | { event: 'process'; id: string; process: ProcessMark }
  | { event: 'rollback' }
  | { event: 'forget'; ids: string[] }
  | { event: 'end'; status: Ending };

export interface OperationState {
  status: 'running' | 'finished' | 'failed' | 'skipped';
  /** It began, and a kill or an interruption came before its end. Its script may have gone on. */
  isUnderWay: boolean;
  reason?: string;
  durationMs?: number;
  outputs: Outputs;
  /** Where its script has finished, with the outputs of each; or what its command in batches has changed. */
  servers: Map<string, Outputs>;
  /** Of a local script. */
  process?: ProcessMark;
  /** Higher for one that finished something later. */
  rank: number;
}

/**
 * How far a workflow's run has come. Its file is only appended to, and each line is on disk before the run goes on, so
 * a kill costs at most a torn last line, which is ignored.
 */
export class Checkpoint {
  readonly steps = new Map<string, OperationState>();
  readonly folder: string;
  /** How often finished work was forgotten, after a rollback. */
  round = 0;
  isRollingBack = false;
  process: ProcessMark | undefined;
  private ending: Ending | undefined;
  private lines = 0;

  private constructor(
    infraFolder: string,
    readonly id: string,
    readonly header: Header,
  ) {
    this.folder = runFolder(infraFolder, id);
  }

  static create(infraFolder: string, id: string, header: Header): Checkpoint {
    const checkpoint = new Checkpoint(infraFolder, id, header);
    checkpoint.append({ format: FORMAT, ...header });
    return checkpoint;
  }

  /** Undefined for a run that was no workflow's, or that was killed before it began. */
  static read(infraFolder: string, id: string): Checkpoint | undefined {
    const file = join(runFolder(infraFolder, id), CHECKPOINT_FILE);
    const [first, ...lines] = existsSync(file)
      ? readFileSync(file, 'utf8').split('\n').map(parseJson).filter(isTree)
      : [];
    const { format, ...header } = (first ?? {}) as unknown as Header & { format?: number };
    if (format === undefined) return undefined;
    if (format !== FORMAT)
      throw new ProvisioningError('newer_record', `the run ${id} was recorded by a newer provisioning`);
    const checkpoint = new Checkpoint(infraFolder, id, header);
    for (const line of lines) checkpoint.apply(line as Line);
    return checkpoint;
  }

  /** Newest first. */
  static all(infraFolder: string): Checkpoint[] {
    return runIds(infraFolder).flatMap((id) => Checkpoint.read(infraFolder, id) ?? []);
  }

  get status(): Ending | 'running' {
    return this.ending ?? (this.process && isAlive(this.process) ? 'running' : 'interrupted');
  }

  /** `stored` is the line as it may be written, where that differs. */
  note(line: Line, stored = line): void {
    this.append(stored);
    this.apply(line);
  }

  private append(line: object): void {
    const descriptor = openSync(join(this.folder, CHECKPOINT_FILE), 'a', 0o600);
    try {
      // The newline comes first, to end whatever a kill left half written.
      writeFileSync(descriptor, `\n${JSON.stringify(line)}`);
      fdatasyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
  }

  private apply(line: Line): void {
    this.lines++;
    if (line.event === 'begin') [this.process, this.ending] = [line.process, undefined];
    if (line.event === 'rollback') this.isRollingBack = true;
    if (line.event === 'end')
      [this.ending, this.isRollingBack] = [line.status, this.isRollingBack && line.status === 'interrupted'];
    if (line.event === 'forget') {
      this.round++;
      for (const id of line.ids) this.steps.delete(id);
    }
    if (!('id' in line)) return;
    const progress: OperationState = this.steps.get(line.id) ?? {
      status: 'running',
      isUnderWay: false,
      outputs: {},
      servers: new Map(),
      rank: 0,
    };
    this.steps.set(line.id, progress);
    if (line.event === 'process') progress.process = line.process;
    if (line.event === 'server') progress.servers.set(line.hostname, line.outputs);
    if (line.event === 'step') {
      const { status, reason, durationMs, outputs = {} } = line;
      Object.assign(progress, { status, reason, durationMs, outputs });
      if (status !== 'skipped') progress.isUnderWay = status === 'running';
    }
    if (line.event === 'server' || progress.status === 'finished') progress.rank = this.lines;
  }
}
