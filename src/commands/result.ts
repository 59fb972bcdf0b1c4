import type { StepResult } from '../engine/graph/step.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Failure } from '../report/errors.js';
import { describeReport, stepJson, type FullReport } from '../report/steps.js';
import type { Screen } from '../report/style.js';
import { table } from '../report/table.js';
import type { Server } from '../config/settings/infra.js';
import { oneLine } from '../base/text/printable.js';

/** What a command returns. It has printed nothing. */
export interface Result {
  /** The document that --json prints. */
  data: object;
  /** The same as lines of text. */
  text(screen: Screen): string[];
  failures?: Failure[];
  /** True where the text lists the failures itself. */
  showsFailures?: boolean;
  /** The exit status where nothing has failed. Default: 0. */
  status?: number;
  /** Given by a command that has run steps. */
  report?: FullReport;
  /** For output that is too long to hold, or never ends. It may add to `failures`. `write` says whether anyone still reads. */
  stream?(write: (lines: string[]) => Promise<boolean>, screen: Screen): Promise<void>;
  /** A command to run on a server with the caller's own input and output. None means a login shell. */
  attach?: { workspace: Workspace; server: Server; command?: string; isInteractive: boolean; greeting?: string };
}

export function statusOf({ failures = [], status = 0 }: Pick<Result, 'failures' | 'status'>): number {
  if (failures.length === 0) return status;
  return failures.every(({ error }) => error.code === 'lock_held') ? 4 : 1;
}

export const failuresOf = (steps: StepResult[]): Failure[] =>
  steps.flatMap(({ id, error }) => (error ? [{ error, step: id }] : []));

export type RunResult = Result & { report: FullReport };

export function stepsResult(report: FullReport): RunResult {
  const { steps, digest, servers, keptVolumes = [] } = report;
  const volumes = keptVolumes.map(({ sizeGb, ...rest }) => ({ ...rest, size_gb: sizeGb }));
  return {
    data: { steps: steps.map(stepJson), digest, servers, ...(volumes.length > 0 && { kept_volumes: volumes }) },
    text: (screen) => describeReport(report, screen, performance.now()),
    failures: failuresOf(steps),
    report,
  };
}

type Cell = string | number | null | undefined;

/** For a command that lists things. `columns` has a key or a function for each heading. An empty cell reads as a dash. */
export function tableResult<Item>(items: Item[], columns: Record<string, keyof Item | ((item: Item) => Cell)>): Result {
  const rowOf = (item: Item): string[] =>
    Object.values(columns).map((column) => {
      const cell = typeof column === 'function' ? column(item) : (item[column] as Cell);
      return oneLine(String(cell ?? '-'));
    });
  return { data: { items }, text: (screen) => table(screen, items.map(rowOf), Object.keys(columns)) };
}
