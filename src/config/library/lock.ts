// provisioning.lock, which pins what an infra fetches. Only `library update` writes it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { readSource } from '../yaml/source.js';
import { childOf, entriesOf, isTree, positionOf } from '../yaml/tree.js';
import { parseYaml } from '../yaml/yaml.js';

export const LOCK_FILE = 'provisioning.lock';
const FORMAT = 1;

export interface ChartPin {
  repository: string;
  name: string;
  /** The version or range as the bundle has it. */
  wanted: string;
  version: string;
  /** Of the chart's .tgz file. */
  sha256: string;
}

export interface LibraryPin {
  git: string;
  /** The branch, tag or commit as the settings have it. */
  ref: string;
  commit: string;
}

export interface Lock {
  libraries: LibraryPin[];
  charts: ChartPin[];
}

/** The lock file in this folder. A missing one pins nothing. */
export function readLock(folder: string): Lock {
  const file = join(folder, LOCK_FILE);
  if (!existsSync(file)) return { libraries: [], charts: [] };
  const problems = new Problems();
  const source = readSource(file);
  const content = parseYaml(source, problems, (text) => text);
  problems.throwIfAny();
  const format = childOf(content, 'format');
  if (typeof format === 'number' && format > FORMAT) {
    throw new ProvisioningError('newer_record', `${file} was written by a newer provisioning`, {
      hint: 'Upgrade, and set required_version so that everyone does.',
    });
  }
  const [libraries = [], charts = []] = ['libraries', 'charts'].map((key) =>
    entriesOf(childOf(content, key)).map(([, pin]) => pin),
  );
  const malformed = libraries.find((pin) => !isLibraryPin(pin)) ?? charts.find((pin) => !isChartPin(pin));
  const damaged = format === FORMAT ? malformed : (content ?? {});
  if (damaged === undefined) return { libraries, charts } as Lock;
  throw new ProvisioningError('invalid_value', `${LOCK_FILE} is damaged`, {
    position: positionOf(damaged) ?? source.positionAt(0),
    hint: 'Take it back from git, or delete it and run "provisioning library update".',
  });
}

function isLibraryPin(pin: unknown): boolean {
  return (
    isTree(pin) &&
    typeof pin.git === 'string' &&
    typeof pin.ref === 'string' &&
    /^[0-9a-f]{40,64}$/.test(String(pin.commit))
  );
}

function isChartPin(pin: unknown): boolean {
  const keys = ['repository', 'name', 'wanted', 'version', 'sha256'];
  return isTree(pin) && keys.every((key) => typeof pin[key] === 'string') && /^[0-9a-f]{64}$/.test(String(pin.sha256));
}

export async function writeLock(folder: string, lock: Lock): Promise<void> {
  const { default: writeFileAtomic } = await import('write-file-atomic');
  const text = stringify({ format: FORMAT, ...lock }, { lineWidth: 0 });
  await writeFileAtomic(join(folder, LOCK_FILE), `# Written by "provisioning library update". Commit it.\n${text}`);
}
