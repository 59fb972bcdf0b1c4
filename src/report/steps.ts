import type { StepResult } from '../engine/graph/step.js';
import { groupBy } from '../base/group.js';
import type { Report } from '../engine/driver.js';
import type { KeptVolume } from '../providers/provider.js';
import type { ServerItem } from '../servers/items.js';
import { formatDuration } from '../base/text/duration.js';
import { oneLine, printable } from '../base/text/printable.js';
import { count, list } from '../base/text/words.js';
import { markOf, type Screen } from './style.js';
import { table } from './table.js';

/** More steps than this with one and the same result share a line. */
const MOST_ALIKE = 6;
const MOST_SERVERS = 24;

const DONE: Record<string, string> = { create: 'created', update: 'updated', replace: 'replaced', delete: 'removed' };

/** With what an apply has left behind. */
export interface FullReport extends Report {
  servers?: ServerItem[];
  keptVolumes?: KeptVolume[];
}

export function verdictOf({ status, action, info }: StepResult): string {
  if (status === 'planned') return action === 'unknown' ? 'planned' : action;
  if (status !== 'changed') return status;
  if (['action', 'exec', 'script', 'operation', 'rollback'].includes(info?.kind ?? '')) return 'ran';
  return action === 'create' && (info?.kind === 'cluster' || info?.kind === 'taskserv')
    ? 'installed'
    : (DONE[action] ?? status);
}

export function describeReport(report: FullReport, screen: Screen, elapsedMs: number): string[] {
  const { steps, servers = [], keptVolumes = [], digest } = report;
  const volumes = keptVolumes.map(({ name, hostname, sizeGb, id }) =>
    [name, hostname, `${sizeGb} GB`, id].map(oneLine),
  );
  const sections = [
    stepLines(report, screen),
    ...steps.flatMap(({ id, diff }) => (diff ? [[screen.colour.bold(id), ...diffLines(diff, screen)]] : [])),
    servers.length > 0 ? serverTable(servers, screen, screen.width === Infinity ? Infinity : MOST_SERVERS) : [],
    volumes.length > 0
      ? [
          ...table(screen, volumes, ['KEPT VOLUME', 'SERVER', 'SIZE', 'ID']),
          'These are still paid for. "destroy --delete-volumes" deletes them.',
        ]
      : [],
    [summaryOf(report, elapsedMs), ...(digest !== undefined ? [`Digest: ${digest}`] : [])],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index === 0 ? lines : ['', ...lines]));
}

function stepLines({ steps, phase }: Report, screen: Screen): string[] {
  const noteOf = ({ reason, library, status }: StepResult): string =>
    oneLine(
      [
        status === 'changed' ? reason?.replace(/^new(; |$)/, '') : reason,
        phase !== 'apply' && library && `from ${library}`,
      ]
        .filter(Boolean)
        .join('; '),
    );
  const groups = groupBy(steps, (step) => {
    const name = step.info?.kind === 'server' ? '' : step.info?.name;
    return JSON.stringify([step.info?.kind, name, step.status, step.action, step.status === 'skipped' || noteOf(step)]);
  });
  const alike = new Map(
    [...groups.values()].flatMap((group) =>
      group.length > MOST_ALIKE ? group.map((step) => [step, group] as const) : [],
    ),
  );
  const rows = steps.flatMap((step) => {
    const group = alike.get(step);
    if (group && group[0] !== step) return [];
    const id = group ? `${step.id.slice(0, step.id.lastIndexOf('/'))}/*` : step.id;
    const members =
      group &&
      `${count(group.length, 'server')} (${list(
        group.map(({ info }) => info?.server ?? ''),
        2,
      )})`;
    return [
      [
        `${markOf(step.status, step.action, screen)} ${id}`,
        verdictOf(step),
        [members, noteOf(step)].filter(Boolean).join(': '),
      ],
    ];
  });
  return table(screen, rows);
}

function diffLines(diff: string, { colour }: Screen): string[] {
  const paint = (line: string): string =>
    /^(\+\+\+|---|@@) /.test(line)
      ? colour.dim(line)
      : line.startsWith('+')
        ? colour.green(line)
        : line.startsWith('-')
          ? colour.red(line)
          : line;
  return diff.split('\n').map((line) => paint(printable(line)));
}

export function serverTable(servers: ServerItem[], screen: Screen, most = Infinity): string[] {
  const { colour } = screen;
  const hasPorts = servers.some(({ ssh_port: port }) => port !== undefined);
  const shown =
    servers.length > most
      ? servers.toSorted((a, b) => Number(a.state === 'running') - Number(b.state === 'running')).slice(0, most)
      : servers;
  const rows = shown.map(({ hostname, provider, state, public_ip: pub, private_ip: priv, ssh_port: port, orphan }) => [
    oneLine(hostname),
    provider,
    (state === 'running' ? colour.green(state) : state === 'unknown' ? state : colour.yellow(state)) +
      (orphan ? ' (not in the settings)' : ''),
    ...[pub ?? '-', priv ?? '-', ...(hasPorts ? [String(port ?? '-')] : [])].map(oneLine),
  ]);
  return [
    ...table({ ...screen, width: Infinity }, rows, [
      'SERVER',
      'PROVIDER',
      'STATE',
      'PUBLIC IP',
      'PRIVATE IP',
      ...(hasPorts ? ['SSH PORT'] : []),
    ]),
    ...(shown.length < servers.length ? [`… and ${servers.length - shown.length} more: provisioning server list`] : []),
  ];
}

function summaryOf({ steps, phase }: Report, elapsedMs: number): string {
  const tally = (words: string[], wordOf: (step: StepResult) => string): string[] =>
    words.flatMap((word) =>
      [steps.filter((step) => wordOf(step) === word).length].flatMap((amount) =>
        amount > 0 ? `${amount} ${word}` : [],
      ),
    );
  if (phase === 'check') return `Checked ${count(steps.length, 'step')}, with no network. Nothing was changed.`;
  if (phase === 'apply') {
    const parts = tally(['changed', 'unchanged', 'failed', 'skipped'], ({ status }) => status);
    return parts.length === 0 ? 'Nothing to do.' : `${parts.join(', ')} in ${formatDuration(elapsedMs)}.`;
  }
  const words = [
    'to create',
    'to update',
    'to replace',
    'to delete',
    'to prune',
    'not known yet',
    'unchanged',
    'failed',
    'skipped',
  ];
  const parts = tally(words, ({ status, action }) => {
    if (status === 'planned') return action === 'unknown' ? 'not known yet' : `to ${action}`;
    return status === 'skipped' && action === 'delete' ? 'to prune' : status;
  });
  return steps.every(({ status }) => status === 'unchanged') ? 'No changes.' : `Plan: ${parts.join(', ')}.`;
}

export function stepJson({
  id,
  info,
  action,
  status,
  reason,
  durationMs,
  library,
  diff,
  cause,
  batch,
}: StepResult): object {
  const { kind, name, server = null } = info ?? {};
  return {
    id,
    kind,
    name,
    server,
    action,
    status,
    reason: reason ?? null,
    duration_ms: Math.round(durationMs),
    library,
    diff,
    cause,
    batch,
  };
}
