import { ProvisioningError } from '../../src/base/errors/error.js';
import type { KeptVolume, MachineSpec } from '../../src/providers/provider.js';
import { retry } from '../../src/base/retry.js';
import type { Engine } from './engine.js';
import { readLabels } from './labels.js';

/** A storage without a `mount_path` would be a bare disk, which a container cannot have. */
export function mountedStorages({ storages = [] }: MachineSpec): { name: string; sizeGb: number; path: string }[] {
  return storages.flatMap(({ name, size_gb: sizeGb, mount_path: path }) => (path ? { name, sizeGb, path } : []));
}

/** Makes the server's volumes, or finds those that its predecessor left. Returns the flags that mount them. */
export async function ensureVolumes(engine: Engine, spec: MachineSpec): Promise<string[]> {
  const flags = [];
  for (const { name, sizeGb, path } of mountedStorages(spec)) {
    const volume = engine.owner.name(spec.hostname, name);
    const labels = engine.owner.labelFlags({ hostname: spec.hostname, storage: name, size: String(sizeGb) });
    await engine.run(`create ${volume}`, ['volume', 'create', ...labels, volume], /already exists/);
    flags.push(`--volume=${volume}:${path}`);
  }
  return flags;
}

const VANISHED = /no such volume/i;
const LIST_ATTEMPTS = 20;

/** The account's volumes that no container uses. */
export function unusedVolumes(engine: Engine): Promise<KeptVolume[]> {
  // Servers are deleted in parallel, so a volume can vanish between being listed and being inspected.
  const shouldRetry = (error: unknown, attempt: number): boolean =>
    attempt < LIST_ATTEMPTS && error instanceof ProvisioningError && error.details.some((line) => VANISHED.test(line));
  return retry(() => listUnusedVolumes(engine), { firstMs: 0, shouldRetry });
}

async function listUnusedVolumes(engine: Engine): Promise<KeptVolume[]> {
  const list = async (filters: string[]): Promise<string[]> =>
    (await engine.run('list its volumes', ['volume', 'ls', '--quiet', ...filters])).split('\n').filter(Boolean);
  const owned = await list(engine.owner.filterFlags());
  if (owned.length === 0) return [];
  const names = (await list(['--filter=dangling=true'])).filter((id) => owned.includes(id));
  if (names.length === 0) return [];
  const json = await engine.run('inspect its volumes', ['volume', 'inspect', ...names]);
  return (JSON.parse(json) as { Name: string; Labels: Record<string, string> | null }[]).flatMap(({ Name, Labels }) => {
    const labels = readLabels(Labels);
    const { storage = '', hostname = '', size } = labels;
    return engine.owner.owns(labels) ? { id: Name, name: storage, hostname, sizeGb: Number(size) } : [];
  });
}

/** Removes the unused volumes of one server, or of all. */
export async function removeUnusedVolumes(engine: Engine, hostname?: string): Promise<void> {
  for (const volume of await unusedVolumes(engine)) {
    if (hostname !== undefined && volume.hostname !== hostname) continue;
    await engine.run(`remove the volume ${volume.id}`, ['volume', 'rm', volume.id]);
  }
}
