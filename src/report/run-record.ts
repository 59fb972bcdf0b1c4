import { randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../base/errors/error.js';
import type { Event } from '../engine/events/event.js';
import { WORK_FOLDER, workFolder } from '../config/settings/work-folder.js';
import { stepJson } from './steps.js';

const KEPT_RUNS = 50;
const FLUSH_MS = 200;

/** The checkpoint of a workflow's run, which is kept beside its logs. */
export const CHECKPOINT_FILE = 'workflow.jsonl';

const runsFolder = (infraFolder: string): string => join(infraFolder, WORK_FOLDER, 'runs');
export const runFolder = (infraFolder: string, run: string): string => join(runsFolder(infraFolder), run);
const logName = (stepId: string): string => `${stepId.replaceAll('/', '+')}.log`;

/**
 * What one command did, under `.provisioning/runs/ID/`: a log per step that printed or failed, and `steps.jsonl`.
 * That file is only appended to, so a kill costs at most its last line.
 */
export class RunRecord {
  private isRecording = false;
  private isBroken = false;
  private unwritten = '';
  private timer: NodeJS.Timeout | undefined;
  private readonly logs = new Set<string>();

  constructor(
    private readonly infraFolder: string,
    private readonly command: string,
    private readonly warn: (message: string) => void,
    private folder?: string,
  ) {
    // Start a resumed run on a new line, since it may have been killed in the middle of one.
    if (folder !== undefined) this.unwritten = '\n';
  }

  /** The file that holds what a step printed. */
  logOf(stepId: string): string | undefined {
    return this.folder !== undefined && this.logs.has(stepId) ? join(this.folder, logName(stepId)) : undefined;
  }

  handle(event: Event): void {
    if (event.type === 'graph') this.isRecording = event.acts && event.steps.length > 0;
    if (!this.isRecording) return;
    if (event.type === 'output') this.log(event.id, event.bytes);
    if (event.type === 'graph-end') this.flush();
    if (event.type !== 'result') return;
    const { id, error } = event.result;
    if (error && /^(script_|unhealthy)/.test(error.code)) this.log(id, '');
    this.unwritten += `${JSON.stringify(stepJson(event.result))}\n`;
    this.timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  private log(id: string, bytes: Buffer | string): void {
    if (this.append(logName(id), bytes)) this.logs.add(id);
  }

  private flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.unwritten !== '') this.append('steps.jsonl', this.unwritten);
    this.unwritten = '';
  }

  /** Warns once if writing fails, and never throws, so that scripts which are already running go on. */
  private append(name: string, data: Buffer | string): boolean {
    if (this.isBroken) return false;
    try {
      this.folder ??= runFolder(this.infraFolder, newRun(this.infraFolder, this.command));
      appendFileSync(join(this.folder, name), data, { mode: 0o600 });
    } catch (error) {
      this.isBroken = true;
      this.warn(`logs are not kept on this machine: ${messageOf(error)}`);
    }
    return !this.isBroken;
  }
}

/** Makes a run's folder, and returns its id. */
export function newRun(infraFolder: string, command: string): string {
  workFolder(infraFolder);
  const started = new Date().toISOString();
  const id = nextId(started, runIds(infraFolder));
  const folder = runFolder(infraFolder, id);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  appendFileSync(join(folder, 'steps.jsonl'), `${JSON.stringify({ format: 1, command, started })}\n`, { mode: 0o600 });
  deleteOldRuns(infraFolder);
  return id;
}

/**
 * An id is the time, such as `20250131-235959123-4f`, unless that would not come after the newest id. Then it counts on
 * from there. So ids sort in the order of their runs, also after the clock was set back.
 */
function nextId(started: string, newestFirst: string[]): string {
  let digits = started.replace(/\D/g, '');
  const newest = newestFirst.find((id) => /^\d{8}-\d{9}-/.test(id));
  if (newest !== undefined) {
    const newestDigits = newest.replace('-', '').slice(0, digits.length);
    if (digits <= newestDigits) digits = String(BigInt(newestDigits) + 1n);
  }
  return `${digits.slice(0, 8)}-${digits.slice(8)}-${randomBytes(1).toString('hex')}`;
}

/** Deletes the oldest runs. Workflows are counted apart, so that other commands cannot push out a run to be resumed. */
function deleteOldRuns(infraFolder: string): void {
  const folders = runIds(infraFolder).map((id) => runFolder(infraFolder, id));
  if (folders.length <= KEPT_RUNS) return;
  const workflows = folders.filter((folder) => existsSync(join(folder, CHECKPOINT_FILE)));
  for (const kind of [workflows, folders.filter((folder) => !workflows.includes(folder))])
    for (const old of kind.slice(KEPT_RUNS)) rmSync(old, { recursive: true, force: true });
}

/** Newest first. */
export function runIds(infraFolder: string): string[] {
  const folder = runsFolder(infraFolder);
  if (!existsSync(folder)) return [];
  const ids = readdirSync(folder).filter((name) => /^\d{8}-/.test(name));
  return ids.sort().reverse();
}

export function logsOfRun(infraFolder: string, run: string): [step: string, file: string][] {
  const folder = runFolder(infraFolder, run);
  const names = readdirSync(folder).filter((name) => name.endsWith('.log'));
  return names.map((name) => [name.slice(0, -'.log'.length).replaceAll('+', '/'), join(folder, name)]);
}
