import type { StepResult } from '../engine/graph/step.js';
import { groupBy } from '../base/group.js';
import { joinReasons, type Report } from '../engine/driver.js';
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
  if (status === 'unchanged' && info?.kind === 'verify') return 'verified';
  if (status !== 'changed') return status;
  if (['action', 'exec', 'script', 'operation', 'rollback'].includes(info?.kind ?? '')) return 'ran';
  if (action === 'create' && (info?.kind === 'cluster' || info?.kind === 'taskserv')) return 'installed';
  return DONE[action] ?? status;
}

export function describeReport(report: FullReport, screen: Screen, elapsedMs: number): string[] {
  const { steps, servers = [], keptVolumes = [], digest } = report;
  const sections = [screen.isBrief ? briefStepLines(report, screen) : stepLines(report, screen)];
  for (const { id, diff } of steps) if (diff) sections.push([screen.colour.bold(id), ...diffLines(diff, screen)]);
  const hasChangedServer = steps.some(({ info, status }) => info?.kind === 'server' && status === 'changed');
  if (servers.length > 0 && (hasChangedServer || !screen.isBrief))
    sections.push(serverTable(servers, screen, screen.width === Infinity ? Infinity : MOST_SERVERS));
  if (keptVolumes.length > 0) {
    const rows = keptVolumes.map(({ name, hostname, sizeGb, id }) => [name, hostname, `${sizeGb} GB`, id].map(oneLine));
    const note = 'These are still paid for. "destroy --delete-volumes" deletes them.';
    sections.push([...table(screen, rows, ['KEPT VOLUME', 'SERVER', 'SIZE', 'ID']), note]);
  }
  sections.push([summaryOf(report, elapsedMs), ...(digest === undefined ? [] : [`Digest: ${digest}`])]);
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index === 0 ? lines : ['', ...lines]));
}

/** What failed, then what changes, then what was skipped. The unchanged steps are only counted. */
function briefStepLines({ steps, phase }: Report, screen: Screen): string[] {
  const order = ['failed', 'changed', 'planned', 'skipped'];
  const shown = order.flatMap((wanted) => steps.filter(({ status }) => status === wanted));
  const lines = stepLines({ steps: shown, phase }, screen);
  const folded = steps.length - shown.length;
  if (folded > 0) lines.push(screen.colour.dim(`· ${count(folded, 'unchanged step')}, which --verbose lists`));
  return lines;
}

function stepLines({ steps, phase }: Report, screen: Screen): string[] {
  const noteOf = ({ reason, library, status }: StepResult): string => {
    const why = status === 'changed' ? reason?.replace(/^new(; |$)/, '') : reason;
    const source = library && phase !== 'apply' ? `from ${library}` : undefined;
    return oneLine(joinReasons(why, source) ?? '');
  };
  const keyOf = (step: StepResult): string => {
    const name = step.info?.kind === 'server' ? '' : step.info?.name;
    return JSON.stringify([step.info?.kind, name, step.status, step.action, step.status === 'skipped' || noteOf(step)]);
  };
  const groups = groupBy(steps, keyOf);
  const rows: string[][] = [];
  for (const step of steps) {
    const mark = markOf(step.status, step.action, screen);
    const alike = groups.get(keyOf(step)) ?? [];
    if (alike.length <= MOST_ALIKE) {
      rows.push([`${mark} ${step.id}`, verdictOf(step), noteOf(step)]);
    } else if (alike[0] === step) {
      const hostnames = alike.map(({ info }) => info?.server ?? '');
      const note = [`${count(alike.length, 'server')} (${list(hostnames, 2)})`, noteOf(step)]
        .filter(Boolean)
        .join(': ');
      rows.push([`${mark} ${step.id.slice(0, step.id.lastIndexOf('/'))}/*`, verdictOf(step), note]);
    }
  }
  return table(screen, rows);
}

function diffLines(diff: string, { colour }: Screen): string[] {
  const paint = (line: string): string => {
    if (/^(\+\+\+|---|@@) /.test(line)) return colour.dim(line);
    if (line.startsWith('+')) return colour.green(line);
    return line.startsWith('-') ? colour.red(line) : line;
  };
  return diff.split('\n').map((line) => paint(printable(line)));
}

/** Of more than `most` servers, those that do not run are shown first. */
export function serverTable(servers: ServerItem[], screen: Screen, most = Infinity): string[] {
  const isRunning = ({ state }: ServerItem): number => Number(state === 'running');
  const shown =
    servers.length > most ? servers.toSorted((a, b) => isRunning(a) - isRunning(b)).slice(0, most) : servers;
  const header = ['SERVER', 'PROVIDER', 'STATE', 'PUBLIC IP', 'PRIVATE IP'];
  if (servers.some((server) => server.ssh_port !== undefined)) header.push('SSH PORT');
  const rows = shown.map((server) => {
    const addresses = [server.public_ip, server.private_ip, server.ssh_port].map((each) =>
      oneLine(String(each ?? '-')),
    );
    const state = paintState(server, screen) + (server.orphan ? ' (not in the settings)' : '');
    return [oneLine(server.hostname), server.provider, state, ...addresses].slice(0, header.length);
  });
  const lines = table({ ...screen, width: Infinity }, rows, header);
  if (shown.length < servers.length)
    lines.push(`… and ${servers.length - shown.length} more: provisioning server list`);
  return lines;
}

function paintState({ state }: ServerItem, { colour }: Screen): string {
  if (state === 'unknown') return state;
  return state === 'running' ? colour.green(state) : colour.yellow(state);
}

const CHANGES = ['to create', 'to update', 'to replace', 'to delete', 'to prune', 'not known yet', 'changed'];

function summaryOf({ steps, phase }: Report, elapsedMs: number): string {
  if (phase === 'check') return `Checked ${count(steps.length, 'step')}, with no network. Nothing was changed.`;
  const byWord = groupBy(steps, (step) => {
    const { status, action, cause } = step;
    if (status === 'unchanged') return verdictOf(step);
    if (status === 'planned') return action === 'unknown' ? 'not known yet' : `to ${action}`;
    const isLeftOver = phase === 'plan' && status === 'skipped' && action === 'delete' && cause === undefined;
    return isLeftOver ? 'to prune' : status;
  });
  const words = [...CHANGES, 'verified', 'unchanged', 'failed', 'skipped'].filter((word) => byWord.has(word));
  const tally = words.map((word) => `${byWord.get(word)?.length} ${word}`).join(', ');
  if (phase === 'apply') return tally === '' ? 'Nothing to do.' : `${tally} in ${formatDuration(elapsedMs)}.`;
  return steps.every(({ status }) => status === 'unchanged') ? 'No changes.' : `Plan: ${tally}.`;
}

export function stepJson(step: StepResult): object {
  const { id, action, status, reason = null, library, diff, cause, batch } = step;
  const { kind, name, server = null } = step.info ?? {};
  const duration = Math.round(step.durationMs);
  return { id, kind, name, server, action, status, reason, duration_ms: duration, library, diff, cause, batch };
}
