// `library update`: fetches what the infra names in repositories, and pins it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { chartsInRepositories } from '../bundles/subject.js';
import { fetchChart, isPinOf } from '../bundles/charts/source.js';
import { LOCK_FILE, readLock, writeLock, type ChartPin } from '../config/library/lock.js';
import { openContext } from '../planner/context.js';
import type { Command } from './call.js';
import { tableResult } from './result.js';

export const update: Command = async (call) => {
  const context = openContext(await call.open({ offline: true }), call.options);
  const { folder } = context.infra;
  const old = call.problems.attempt(() => readLock(folder).charts) ?? [];
  const wanted = await chartsInRepositories(context, call.problems);
  call.problems.throwIfAny();
  const charts: ChartPin[] = [];
  for (const { source, position } of wanted) {
    if (!charts.some((pin) => isPinOf(pin, source))) charts.push(await fetchChart(source, position, context.signal));
  }
  charts.sort((a, b) => (`${a.repository} ${a.name} ${a.wanted}` < `${b.repository} ${b.name} ${b.wanted}` ? -1 : 1));
  if (charts.length > 0 || existsSync(join(folder, LOCK_FILE))) await writeLock(folder, { charts });

  const isSameChart = (a: ChartPin, b: ChartPin): boolean => a.repository === b.repository && a.name === b.name;
  const itemOf = ({ repository, name, version, sha256 }: ChartPin, change: string): Record<string, string> => ({
    kind: 'chart',
    repository,
    name,
    version,
    sha256,
    change,
  });
  const pinned = charts.map((pin) => {
    const earlier = old.filter((each) => isSameChart(each, pin));
    if (earlier.some(({ sha256 }) => sha256 === pin.sha256)) return itemOf(pin, 'unchanged');
    if (earlier.some(({ version }) => version === pin.version))
      return itemOf(pin, 'other content under the same version');
    return itemOf(pin, earlier[0] ? `was ${earlier[0].version}` : 'new');
  });
  const dropped = old
    .filter((pin) => !charts.some((each) => isSameChart(each, pin)))
    .map((pin) => itemOf(pin, 'dropped'));
  return tableResult([...pinned, ...dropped], { KIND: 'kind', NAME: 'name', VERSION: 'version', CHANGE: 'change' });
};
