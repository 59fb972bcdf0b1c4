// Where a chart's files come from: the infra's folder, or a repository by way of the lock file and the cache.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Form, RemoteChart } from '../../../schemas/source/bundle-forms.js';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { cacheFolder } from '../../base/cache-folder.js';
import { LOCK_FILE, readLock, type ChartPin } from '../../config/library/lock.js';
import { isTree, positionOf } from '../../config/yaml/tree.js';
import type { Bundle, Resource } from '../bundle.js';
import { runProgram } from '../programs.js';
import { literalText } from '../references.js';

export interface Fetching {
  /** False where nothing may use the network. */
  mayFetch: boolean;
  signal?: AbortSignal;
}

const digestOf = (file: string): string => createHash('sha256').update(readFileSync(file)).digest('hex');
const cachedFile = (sha256: string): string => join(cacheFolder('charts'), `${sha256}.tgz`);

export const isPinOf = (pin: ChartPin, { repository, name, version }: RemoteChart): boolean =>
  pin.repository === repository && pin.name === name && pin.wanted === version;

/** A chart's path, or its place in a repository. Undefined if that depends on an unknown input. */
export function sourceOf(bundle: Bundle, { declared }: Resource): string | RemoteChart | undefined {
  const { chart } = declared as Form<'chart'>;
  if (!isTree(chart)) return literalText(bundle, chart, 'the path of a chart');
  const [repository, name, version] = [chart.repository, chart.name, chart.version].map((part) =>
    literalText(bundle, part, 'the repository, name or version of a chart'),
  );
  return repository && name && version ? { repository, name, version } : undefined;
}

/** The folder or .tgz file of a chart. Throws `chart_unavailable` for one that is not at hand and may not be fetched. */
export async function locateChart(bundle: Bundle, chart: Resource, { mayFetch, signal }: Fetching): Promise<string> {
  const source = sourceOf(bundle, chart);
  const position = positionOf(chart.declared, 'chart');
  const unavailable = (message: string, hint?: string): Error =>
    new ProvisioningError('chart_unavailable', message, { position, hint });
  if (source === undefined) throw unavailable('which chart it is depends on a value that is not set');
  if (typeof source === 'string') {
    const path = bundle.pathOf(source);
    if (existsSync(path)) return path;
    const hint = 'A chart from a repository is written { repository, name, version }.';
    throw new ProvisioningError('unreadable_file', `cannot read ${source}: it does not exist`, { position, hint });
  }

  const title = `${source.name} ${source.version}`;
  const pin = bundle.request.folders.flatMap((folder) => readLock(folder).charts).find((each) => isPinOf(each, source));
  if (!pin)
    throw unavailable(`${LOCK_FILE} does not pin ${title}`, 'Run "provisioning library update", and commit it.');
  const file = cachedFile(pin.sha256);
  if (existsSync(file) && digestOf(file) === pin.sha256) return file;
  if (!mayFetch) throw unavailable(`${title} has not been fetched yet`, '"provisioning plan" fetches it.');
  const fetched = await fetchChart({ ...source, version: pin.version }, position, signal);
  if (fetched.sha256 === pin.sha256) return file;
  throw new ProvisioningError('pin_mismatch', `${source.repository} now has another ${source.name} ${pin.version}`, {
    position,
    details: [`pinned:  ${pin.sha256}`, `fetched: ${fetched.sha256}`],
    hint: 'Find out why it has changed. "provisioning library update" pins the new one.',
  });
}

/** Puts the newest chart that fits into the cache. */
export async function fetchChart(
  source: RemoteChart,
  position: Position | undefined,
  signal?: AbortSignal,
): Promise<ChartPin> {
  const { repository, name, version: wanted } = source;
  const place = repository.startsWith('oci:')
    ? [`${repository.replace(/\/$/, '')}/${name}`]
    : [name, `--repo=${repository}`];
  mkdirSync(cacheFolder('charts'), { recursive: true });
  const scratch = mkdtempSync(join(cacheFolder('charts'), 'fetching-'));
  try {
    const call = {
      program: 'helm',
      purpose: `fetch ${name} ${wanted}`,
      code: 'download_failed',
      position,
      signal,
    } as const;
    await runProgram({ ...call, args: ['pull', ...place, `--version=${wanted}`, `--destination=${scratch}`] });
    const file = join(scratch, readdirSync(scratch)[0] ?? '');
    const about = await runProgram({ ...call, args: ['show', 'chart', file] });
    const sha256 = digestOf(file);
    renameSync(file, cachedFile(sha256));
    return { repository, name, wanted, version: /^version: "?([^"\n]+)/m.exec(about)?.[1] ?? wanted, sha256 };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
