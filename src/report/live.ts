import { Listr, ListrLogger, ProcessOutput, type ListrDefaultRendererLogLevels } from 'listr2';
import type { Event } from '../engine/events/event.js';
import { LastLines } from '../engine/events/lines.js';
import type { StepInfo } from '../engine/graph/step.js';
import { oneLine } from '../base/text/printable.js';

/** However many servers there are, the display keeps to this many rows, each with a few lines of detail. */
const MOST_ROWS = 7;
const REDRAW_MS = 100;

interface Row {
  label: string;
  total: number;
  ended: number;
  failed: number;
  /** Step id → what it is doing. */
  active: Map<string, { doing: string; printed: LastLines }>;
}

/** Progress in a terminal: one row per package, or per server where those are fewer. It clears itself at the end. */
export class LiveProgress {
  private rows: Row[] = [];
  private readonly rowOf = new Map<string, Row>();
  private display: { end(): void; ended: Promise<unknown> } | undefined;
  private cleared: Promise<unknown> = Promise.resolve();
  private pauses = 0;

  handle(event: Event): void {
    if (event.type === 'graph') this.begin(event.steps);
    if (event.type === 'graph-end') void this.clear();
    const id = event.type === 'result' ? event.result.id : 'id' in event ? event.id : '';
    // The parts of a step show in its row, and do not count.
    const isPart = !this.rowOf.has(id);
    const row = this.rowOf.get(isPart ? id.replace(/\/[^/]*$/, '') : id);
    if (!row) return;
    const activity = row.active.get(id) ?? { doing: '', printed: new LastLines() };
    row.active.set(id, activity);
    if (event.type === 'progress') activity.doing = event.message;
    if (event.type === 'output') activity.printed.add(event.bytes);
    if (event.type !== 'result') return;
    row.active.delete(id);
    if (!isPart) row.ended++;
    if (event.result.status === 'failed') row.failed++;
  }

  /** Frees the terminal for a question or a message. */
  async suspended<Result>(work: () => Promise<Result> | Result): Promise<Result> {
    this.pauses++;
    await this.hide();
    try {
      return await work();
    } finally {
      if (--this.pauses === 0) this.show();
    }
  }

  clear(): Promise<unknown> {
    this.rows = [];
    return this.hide();
  }

  private begin(steps: { id: string; info: StepInfo }[]): void {
    const servers = new Set(steps.map(({ info }) => info.server));
    const isByServer = servers.size <= MOST_ROWS;
    const rows = new Map<string, Row>();
    const labelOf = ({ kind, name, server }: StepInfo): string => {
      if (isByServer) return server ?? name;
      return kind === 'server' ? 'servers' : `${kind} ${name}`;
    };
    for (const { id, info } of steps) {
      const hasRoom = rows.has(labelOf(info)) || rows.size < (isByServer ? MOST_ROWS : MOST_ROWS - 1);
      const label = hasRoom ? labelOf(info) : 'other steps';
      const row = rows.get(label) ?? { label, total: 0, ended: 0, failed: 0, active: new Map() };
      rows.set(label, row);
      this.rowOf.set(id, row);
      row.total++;
    }
    this.rows = [...rows.values()];
    void this.cleared.then(() => this.show());
  }

  private show(): void {
    if (this.display || this.pauses > 0 || this.rows.length === 0) return;
    let isOver = false;
    const detailLines = Math.max(1, Math.min(3, Math.floor((process.stderr.rows - 2) / this.rows.length) - 1));
    const tasks = this.rows.map((row) => ({
      title: titleOf(row),
      task: async (_: unknown, task: { title: string; output: string }) => {
        while (!isOver && row.ended < row.total) {
          task.title = titleOf(row);
          task.output = detailsOf(row, detailLines) || 'waiting';
          await new Promise((resolve) => setTimeout(resolve, REDRAW_MS));
        }
        task.title = titleOf(row);
        if (row.failed > 0) throw new Error(task.title);
      },
    }));
    const output = new ProcessOutput(process.stderr, process.stderr, { dump: [], leaveEmptyLine: false });
    const listr = new Listr(tasks, {
      concurrent: true,
      exitOnError: false,
      registerSignalListeners: false,
      forceTTY: true,
      rendererOptions: {
        clearOutput: true,
        formatOutput: 'truncate',
        logger: new ListrLogger<ListrDefaultRendererLogLevels>({ processOutput: output, useIcons: true }),
      },
    });
    this.display = { end: () => (isOver = true), ended: listr.run().catch(() => undefined) };
  }

  private hide(): Promise<unknown> {
    this.display?.end();
    this.cleared = this.display?.ended ?? this.cleared;
    this.display = undefined;
    return this.cleared;
  }
}

function titleOf({ label, total, ended, failed }: Row): string {
  return `${label}  ${ended}/${total}${failed > 0 ? `, ${failed} failed` : ''}`;
}

function detailsOf({ active }: Row, most: number): string {
  const lines: string[] = [];
  for (const [id, { doing, printed }] of active) {
    const last = printed.lines().at(-1);
    const text = doing.startsWith('running') && last ? last : doing;
    lines.push(oneLine(`${id}: ${text}`).slice(0, process.stderr.columns - 6));
    if (lines.length >= most) break;
  }
  return lines.join('\n');
}
