import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { parseJson } from '../base/text/json.js';
import { processExists, startTimeOf } from '../base/this-machine.js';
import type { Masker } from '../config/secrets/masker.js';
import { isTree } from '../config/yaml/tree.js';
import { CHECKPOINT_FILE, runFolder, runIds } from '../report/run-record.js';

const FORMAT = 1;

/** Identifies a process on the operator's machine, so that a later run can tell whether it still runs. */
export interface ProcessMark {
  host: string;
  pid: number;
  /** Tells it from a later one with the same id. Null where the system does not say. */
  started: string | null;
}

export const markOf = (pid: number): ProcessMark => ({ host: hostname(), pid, started: startTimeOf(pid) ?? null });

export function isAlive({ host, pid, started }: ProcessMark): boolean {
  if (host !== hostname()) return false;
  return started === null ? processExists(pid) : startTimeOf(pid) === started;
}

/** Null stands for a value that held a secret, and so was not written down. */
export type Outputs = Record<string, string | null>;

export function withoutSecrets(values: Outputs, masker: Masker): Outputs {
  const kept = Object.entries(values).map(([key, value]) => [key, masker.text(value ?? '') === value ? value : null]);
  return Object.fromEntries(kept) as Outputs;
}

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

type StepStatus = 'running' | 'finished' | 'failed' | 'skipped';

export type Line =
  | { event: 'begin'; process: ProcessMark }
  | { event: 'step'; id: string; status: StepStatus; reason?: string; outputs?: Outputs; durationMs?: number }
  | { event: 'server'; id: string; hostname: string; outputs: Outputs }
  | { event: 'server-failed'; id: string; hostname: string }
  | { event: 'process'; id: string; process: ProcessMark }
  | { event: 'rollback'; onlyFailed?: boolean }
  | { event: 'forget'; ids: string[] }
  | { event: 'end'; status: Ending };

export interface OperationState {
  status: StepStatus;
  /** False if it failed or was skipped before it could do anything. */
  hasStarted: boolean;
  /** True from its start until its end is recorded. After a kill, its script may still be running. */
  isUnderWay: boolean;
  reason?: string;
  durationMs?: number;
  outputs: Outputs;
  /** By hostname: the outputs of each server that its script has finished on, or that its batched command has changed. */
  servers: Map<string, Outputs>;
  /** The servers where its script or its batched command has failed, and so may have done part of its work. */
  failedOn: Set<string>;
  /** Of a local script. */
  process?: ProcessMark;
  /** The number of the last line that recorded work. Rollbacks run in the reverse of this order. */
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
  /** False while only the failed operations that ask for it are rolled back. */
  rollsBackFinished = false;
  process: ProcessMark | undefined;
  private ending: Ending | undefined;
  private lines = 0;

  private constructor(
    infraFolder: string,
    readonly id: string,
    readonly header: Header,
    private readonly masker: Masker,
  ) {
    this.folder = runFolder(infraFolder, id);
  }

  static create(infraFolder: string, id: string, header: Header, masker: Masker): Checkpoint {
    const checkpoint = new Checkpoint(infraFolder, id, header, masker);
    checkpoint.append({ format: FORMAT, ...header });
    return checkpoint;
  }

  /** Undefined for the run of another command, and for one that was killed before it began. */
  private static read(infraFolder: string, id: string, masker: Masker): Checkpoint | undefined {
    const file = join(runFolder(infraFolder, id), CHECKPOINT_FILE);
    if (!existsSync(file)) return undefined;
    const [first, ...lines] = readFileSync(file, 'utf8').split('\n').map(parseJson).filter(isTree);
    const { format, ...header } = (first ?? {}) as unknown as Header & { format?: number };
    if (format === undefined) return undefined;
    if (format !== FORMAT)
      throw new ProvisioningError('newer_record', `the run ${id} was recorded by a newer provisioning`);
    const checkpoint = new Checkpoint(infraFolder, id, header, masker);
    for (const line of lines) checkpoint.apply(line as Line);
    return checkpoint;
  }

  /** Newest first. */
  static all(infraFolder: string, masker: Masker): Checkpoint[] {
    return runIds(infraFolder).flatMap((id) => Checkpoint.read(infraFolder, id, masker) ?? []);
  }

  get status(): Ending | 'running' {
    return this.ending ?? (this.process && isAlive(this.process) ? 'running' : 'interrupted');
  }

  hasFinished(id: string): boolean {
    return this.steps.get(id)?.status === 'finished';
  }

  /** Records a line. Secrets stay in memory for this run, and are left out of the file. */
  note(line: Line): void {
    const stored = { ...line };
    if ('reason' in stored) stored.reason &&= this.masker.text(stored.reason);
    if ('outputs' in stored && stored.outputs) stored.outputs = withoutSecrets(stored.outputs, this.masker);
    this.append(stored);
    this.apply(line);
  }

  private append(line: object): void {
    // The newline comes first, to end whatever a kill left half written.
    const bytes = Buffer.from(`\n${JSON.stringify(line)}`);
    // Pass bytes, since Node 20 ignores `flush` for text.
    appendFileSync(join(this.folder, CHECKPOINT_FILE), bytes, { mode: 0o600, flush: true });
  }

  private apply(line: Line): void {
    this.lines++;
    if (line.event === 'begin') {
      this.process = line.process;
      this.ending = undefined;
    } else if (line.event === 'rollback') {
      this.isRollingBack = true;
      if (!line.onlyFailed) this.rollsBackFinished = true;
    } else if (line.event === 'end') {
      this.ending = line.status;
      if (line.status !== 'interrupted') {
        this.isRollingBack = false;
        this.rollsBackFinished = false;
      }
    } else if (line.event === 'forget') {
      this.round++;
      for (const id of line.ids) this.steps.delete(id);
    }
    if (!('id' in line)) return;
    const starting: OperationState = {
      status: 'running',
      hasStarted: false,
      isUnderWay: false,
      outputs: {},
      servers: new Map(),
      failedOn: new Set(),
      rank: 0,
    };
    const progress = this.steps.get(line.id) ?? starting;
    this.steps.set(line.id, progress);
    if (line.event === 'process') progress.process = line.process;
    if (line.event === 'server') progress.servers.set(line.hostname, line.outputs);
    if (line.event === 'server-failed') progress.failedOn.add(line.hostname);
    if (line.event === 'step') {
      const { status, reason, durationMs, outputs = {} } = line;
      Object.assign(progress, { status, reason, durationMs, outputs });
      if (status !== 'skipped') progress.isUnderWay = status === 'running';
      if (status === 'running') progress.hasStarted = true;
    }
    if (line.event === 'server' || progress.status === 'finished' || progress.status === 'failed')
      progress.rank = this.lines;
  }
}
