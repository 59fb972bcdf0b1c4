// The screen of `status`. Trouble comes first, and no part grows with the number of servers.
import { groupBy } from '../base/group.js';
import { formatAge } from '../base/text/duration.js';
import { oneLine } from '../base/text/printable.js';
import { count, list } from '../base/text/words.js';
import type { Screen } from './style.js';
import { table } from './table.js';

/** One thing that is to be said of a step, such as taskserv/redis/db-1. */
interface Remark {
  id: string;
  text: string;
}

export interface StatusReport {
  servers: number;
  trouble: Remark[];
  drift: Remark[];
  /** Text where they could not be worked out. */
  pending: Remark[] | string;
  certificates: Remark[];
  /** The day on which the first certificate ends, if that is not soon. */
  firstEnd?: string;
  wantingReboot: string[];
  /** How many servers did not answer, so that their drift and changes are not known. */
  unanswered?: number;
  /** The age of each newest backup, in milliseconds. */
  backups?: number[];
  /** What has its first backup still to come, as in postgres/db-1. */
  awaitingBackup?: string[];
  packages: { name: string; version: string | null; server: string; isHealthy: boolean }[];
}

const MOST_ROWS = { trouble: 6, other: 3, packages: 8 };

/** `isWhole` leaves nothing out. */
export function describeStatus(report: StatusReport, screen: Screen, isWhole: boolean): string[] {
  const { colour } = screen;
  const { servers, trouble, drift, pending, certificates, wantingReboot, awaitingBackup = [], packages } = report;
  const cut = (rows: string[][], most: number, header?: string[]): string[] => {
    const shown = isWhole || rows.length <= most + 1 ? rows : rows.slice(0, most);
    const lines = table(screen, shown, header);
    return shown === rows ? lines : [...lines, colour.dim(`… and ${rows.length - most} more, which --verbose lists`)];
  };
  const section = (title: string, remarks: Remark[], most: number): string[] => {
    const indented = rowsOf(remarks, isWhole).map(([id = '', text = '']) => [`  ${id}`, text]);
    return remarks.length === 0 ? [] : [title, ...cut(indented, most)];
  };
  const names = (hostnames: string[]): string => oneLine(list(hostnames, isWhole ? Infinity : 3));

  const parts = [
    ...section(colour.red.bold('Trouble'), trouble, MOST_ROWS.trouble),
    ...section(colour.yellow.bold('Drift'), drift, MOST_ROWS.other),
    ...(typeof pending === 'string'
      ? [`${colour.yellow.bold('Pending')} changes are not known: ${oneLine(pending)}`]
      : section(colour.yellow.bold('Pending'), pending, MOST_ROWS.other)),
    ...section(colour.yellow.bold('Certificates'), certificates, MOST_ROWS.other),
    ...(wantingReboot.length > 0 ? [`${colour.yellow.bold('Reboot')} wanted by ${names(wantingReboot)}`] : []),
  ];
  const rows = [...groupBy(packages, ({ name }) => name)].map(([name, own]) => [
    oneLine(name),
    oneLine([...new Set(own.flatMap(({ version }) => version ?? []))].join(', ') || '-'),
    `${own.filter(({ isHealthy }) => isHealthy).length}/${own.length}`,
    names(own.map(({ server }) => server)),
  ]);
  const verdict = [
    trouble.length > 0 ? count(trouble.length, 'problem') : 'all healthy',
    drift.length > 0 ? `${drift.length} drifted` : 'no drift',
    ...(typeof pending === 'string' ? [] : [pending.length > 0 ? `${pending.length} pending` : 'nothing pending']),
    ...(report.unanswered ? [`${count(report.unanswered, 'server')} not looked at`] : []),
    ...(report.backups?.length ? [`backups up to ${formatAge(Math.max(...report.backups))} old`] : []),
  ];
  const blocks = [
    parts,
    rows.length > 0 ? cut(rows, MOST_ROWS.packages, ['PACKAGE', 'VERSION', 'HEALTHY', 'SERVERS']) : [],
    [
      ...(awaitingBackup.length > 0 ? [`The first backup is still to come for ${names(awaitingBackup)}.`] : []),
      ...(report.firstEnd ? [`No certificate ends before ${report.firstEnd}.`] : []),
      `${count(servers, 'server')}: ${verdict.join(', ')}.`,
    ],
  ];
  return blocks.filter(({ length }) => length > 0).flatMap((lines, index) => (index === 0 ? lines : ['', ...lines]));
}

/** Where the same is said of one package on several servers, they share a row. */
function rowsOf(remarks: Remark[], isWhole: boolean): string[][] {
  const stemOf = ({ id }: Remark): string => id.slice(0, id.lastIndexOf('/') + 1);
  const serverOf = (remark: Remark): string => remark.id.slice(stemOf(remark).length);
  const keyOf = (remark: Remark): string =>
    isWhole ? remark.id + remark.text : stemOf(remark) + generalised(remark.text, serverOf(remark));
  return [...groupBy(remarks, keyOf).values()].map((alike) => {
    const [first] = alike as [Remark];
    if (alike.length === 1) return [oneLine(first.id), oneLine(first.text)];
    return [
      oneLine(`${stemOf(first)}*`),
      oneLine(`${list(alike.map(serverOf), 2)}: ${generalised(first.text, serverOf(first))}`),
    ];
  });
}

/** Puts `each` in place of the server's name and of the address after it, as in "Cannot reach a (192.0.2.1:22)". */
function generalised(text: string, hostname: string): string {
  const name = hostname.replace(/\W/g, '\\$&');
  return text.replace(new RegExp(`\\b${name}\\b( \\([^ )]+\\))?`, 'g'), 'each');
}
