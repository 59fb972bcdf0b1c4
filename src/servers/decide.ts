// What it takes to get from a machine to what the settings say. All of this is pure.
import type { Change } from '../engine/unit.js';
import type { Difference, Machine, Marks } from '../providers/provider.js';

export interface ServerFacts {
  hostname: string;
  machine: Machine | undefined;
  differences: Difference[];
  /** The marks that it should have. */
  marks: Marks;
  /** As the settings write it. Only `false` lifts the protection, so that a line deleted by mistake does not. */
  protect: boolean | undefined;
  isReplaced?: boolean;
  /** True where its root disk holds a file system that must be grown with it. */
  bootsMachines?: boolean;
}

export interface ServerChange extends Change {
  /** The id of the machine that is changed, finished or replaced. */
  machine?: string;
  starts?: boolean;
  /** The marks to write. */
  marks?: Marks;
  inPlace: Difference[];
  /** The hostname that its machine still has. */
  renamedFrom?: string;
  /** Its root disk grows, or has grown in a run that was cut short. The file system must follow. */
  growsRoot?: boolean;
  /** Only `server replace` removes these. */
  needingReplacement: Difference[];
}

/** True for a machine that is missing, or whose creation did not finish. */
export const mustBeMade = (machine: Machine | undefined): boolean =>
  !machine || (machine.state === 'pending' && machine.unfinished !== false);

export function decideServer(facts: ServerFacts): ServerChange {
  const { hostname, machine, differences, marks, protect, isReplaced, bootsMachines } = facts;
  const renaming = machine && machine.hostname !== hostname ? { renamedFrom: machine.hostname } : undefined;
  if (!machine || isReplaced || mustBeMade(machine)) {
    return {
      action: isReplaced ? 'replace' : 'create',
      machine: machine?.id,
      inPlace: [],
      needingReplacement: [],
      ...renaming,
    };
  }
  const changed: Marks = {};
  if (marks.origin !== machine.marks.origin || marks.immutable !== machine.marks.immutable) {
    changed.origin = marks.origin;
    changed.immutable = marks.immutable;
  }
  if (protect !== undefined && protect !== (machine.marks.protect ?? false)) changed.protect = protect;
  const hasNewMarks = Object.keys(changed).length > 0;
  const starts = machine.state === 'stopped' || machine.state === 'pending';
  const inPlace = differences.filter(({ needs }) => needs !== 'replacement');
  const growsRoot = machine.marks.growsRoot || (bootsMachines && inPlace.some(({ key }) => key === 'root_size_gb'));
  const hasWork = starts || hasNewMarks || inPlace.length > 0 || growsRoot || machine.marks.firstHostKey !== undefined;
  return {
    action: hasWork || renaming ? 'update' : 'none',
    ...renaming,
    ...(growsRoot && { growsRoot }),
    machine: machine.id,
    starts,
    marks: hasNewMarks ? changed : undefined,
    inPlace,
    needingReplacement: differences.filter(({ needs }) => needs === 'replacement'),
  };
}

export const needsRestart = ({ starts, inPlace }: ServerChange): boolean =>
  !starts && inPlace.some(({ needs }) => needs === 'restart');

export function describeDifference({ key, from, to, needs }: Difference): string {
  return `${key} ${from} → ${to}${needs === 'nothing' ? '' : ` needs a ${needs}`}`;
}
