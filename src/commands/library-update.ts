// `library update`: fetches what the infra names in repositories, and pins it.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Problems } from '../base/errors/problems.js';
import { oneLine } from '../base/text/printable.js';
import { chartsInRepositories } from '../bundles/subject.js';
import { fetchChart, isPinOf } from '../bundles/charts/source.js';
import { Repository } from '../config/library/git.js';
import { LOCK_FILE, readLock, writeLock, type ChartPin, type LibraryPin } from '../config/library/lock.js';
import { gitLibrariesOf, type NamedLibrary } from '../config/library/roots.js';
import { requireSettings } from '../config/settings/locate.js';
import { readSettings } from '../config/settings/read.js';
import { readSource } from '../config/yaml/source.js';
import { openContext } from '../planner/context.js';
import type { Call, Command } from './call.js';
import { tableResult } from './result.js';

const MOST_SHOWN = 20;

interface Item {
  kind: 'library' | 'chart';
  name: string;
  version: string;
  change: string;
  commits?: string[];
  files?: string[];
}

export const update: Command = async (call) => {
  const file = requireSettings(call.flags.infra);
  const folder = dirname(file);
  const problems = new Problems();
  const old = problems.attempt(() => readLock(folder)) ?? { libraries: [], charts: [] };
  const named = problems.attempt(() => gitLibrariesOf(readSettings(readSource(file), problems, []).settings)) ?? [];
  problems.throwIfAny();
  const libraries: LibraryPin[] = [];
  const items: Item[] = [];
  for (const library of named) items.push(await pinLibrary(library, folder, old.libraries, libraries));
  for (const { git, commit } of old.libraries.filter((pin) => !libraries.some((each) => each.git === pin.git)))
    items.push({ kind: 'library', name: git, version: commit.slice(0, 7), change: 'dropped' });

  // The new libraries may hold bundles, so they are pinned first. That stays even if the settings must now follow them.
  if (libraries.length + old.libraries.length > 0) await writeLock(folder, { libraries, charts: old.charts });
  const charts = await fetchCharts(call);
  if (libraries.length + old.libraries.length === 0) call.problems.throwIfAny();
  if (charts && (charts.length > 0 || existsSync(join(folder, LOCK_FILE))))
    await writeLock(folder, { libraries, charts });
  if (charts) items.push(...chartItems(charts, old.charts));

  const table = tableResult(items, { KIND: 'kind', NAME: 'name', VERSION: 'version', CHANGE: 'change' });
  const failures = call.problems.errors().map((error) => ({ error }));
  return { ...table, failures, text: (screen) => [...table.text(screen), ...items.flatMap(detailsOf)] };
};

/** Adds its pin to `pins`. */
async function pinLibrary(library: NamedLibrary, folder: string, old: LibraryPin[], pins: LibraryPin[]): Promise<Item> {
  const { git, ref, path, position } = library;
  const isSame = (pin: LibraryPin): boolean => pin.git === git && pin.ref === ref;
  const repository = new Repository(git, folder, position);
  const commit = pins.find(isSame)?.commit ?? (await repository.resolve(ref));
  await repository.checkOut(commit);
  if (!pins.some(isSame)) pins.push({ git, ref, commit });
  const earlier = old.find(isSame) ?? old.find((pin) => pin.git === git);
  const item = { kind: 'library', name: git, version: `${ref} ${commit.slice(0, 7)}`, ref, commit } as const;
  if (!earlier || earlier.commit === commit) return { ...item, change: earlier ? 'unchanged' : 'new' };
  const change = `was ${earlier.ref} ${earlier.commit.slice(0, 7)}`;
  const changes = await repository.changes(earlier.commit, commit, path);
  return { ...item, change: changes ? change : `${change}, which its history no longer has`, ...changes };
}

function detailsOf({ name, commits = [], files = [] }: Item): string[] {
  const shown = (lines: string[]): string[] => [
    ...lines.slice(0, MOST_SHOWN).map((line) => `  ${oneLine(line)}`),
    ...(lines.length > MOST_SHOWN ? [`  … and ${lines.length - MOST_SHOWN} more`] : []),
  ];
  return commits.length === 0 ? [] : ['', `${oneLine(name)}:`, ...shown(commits), ...shown(files)];
}

/** Undefined if the infra has mistakes, which are then in the call's problems. */
async function fetchCharts(call: Call): Promise<ChartPin[] | undefined> {
  const context = openContext(await call.open({ offline: true }), call.options);
  const wanted = await chartsInRepositories(context, call.problems);
  if (call.problems.size > 0) return undefined;
  const charts: ChartPin[] = [];
  for (const { source, position } of wanted) {
    if (!charts.some((pin) => isPinOf(pin, source))) charts.push(await fetchChart(source, position, context.signal));
  }
  return charts.sort((a, b) =>
    `${a.repository} ${a.name} ${a.wanted}` < `${b.repository} ${b.name} ${b.wanted}` ? -1 : 1,
  );
}

function chartItems(charts: ChartPin[], old: ChartPin[]): Item[] {
  const isSameChart = (a: ChartPin, b: ChartPin): boolean => a.repository === b.repository && a.name === b.name;
  const itemOf = ({ wanted, ...pin }: ChartPin, change: string): Item => ({ kind: 'chart', ...pin, change });
  const pinned = charts.map((pin) => {
    const earlier = old.filter((each) => isSameChart(each, pin));
    if (earlier.some(({ sha256 }) => sha256 === pin.sha256)) return itemOf(pin, 'unchanged');
    if (earlier.some(({ version }) => version === pin.version))
      return itemOf(pin, 'other content under the same version');
    return itemOf(pin, earlier[0] ? `was ${earlier[0].version}` : 'new');
  });
  const dropped = old.filter((pin) => !charts.some((each) => isSameChart(each, pin)));
  return [...pinned, ...dropped.map((pin) => itemOf(pin, 'dropped'))];
}
