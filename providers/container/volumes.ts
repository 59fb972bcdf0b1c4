import type { KeptVolume, MachineSpec } from '../../src/providers/provider.js';
import { expectDistinctVolumes } from '../../src/providers/rename-conflicts.js';
import type { Engine } from './engine.js';
import type { Container } from './inventory.js';
import { listVolumes, VANISHED, type Volume, type VolumeList } from './volume-list.js';

/** A storage without a `mount_path` would be a bare disk, which a container cannot have. */
export function mountedStorages({ storages = [] }: MachineSpec): { name: string; sizeGb: number; path: string }[] {
  return storages.flatMap(({ name, size_gb: sizeGb, mount_path: path }) => (path ? { name, sizeGb, path } : []));
}

/** Makes the server's volumes, or finds those that its predecessor left. */
export async function ensureVolumes(engine: Engine, spec: MachineSpec): Promise<{ id: string; path: string }[]> {
  const { hostname } = spec;
  const storages = mountedStorages(spec);
  if (storages.length === 0) return [];
  const list = await listVolumes(engine);
  const mounts = [];
  for (const { name, sizeGb, path } of storages) {
    const kept = list.volumes.find((volume) => volume.hostname === hostname && volume.name === name);
    const id = kept?.id ?? freeName(engine, hostname, name, list);
    const labels = engine.owner.labelFlags({ hostname, storage: name, size: String(sizeGb) });
    if (!kept) await engine.run(`create ${id}`, ['volume', 'create', ...labels, id], /already exists/);
    mounts.push({ id, path });
  }
  return mounts;
}

/** A renamed server's volume may have the usual name. Racing runs choose the same next one. */
function freeName({ owner }: Engine, hostname: string, storage: string, { volumes, notes }: VolumeList): string {
  const taken = new Set([...volumes.map(({ id }) => id), ...notes.map(({ volumeId }) => volumeId)]);
  let name = owner.name(hostname, storage);
  for (let number = 2; taken.has(name); number++) name = owner.name(hostname, storage, String(number));
  return name;
}

/** Gives the server's volumes, mounted or kept, to another hostname. */
export async function renameVolumes(engine: Engine, server: Container, hostname: string): Promise<void> {
  const { volumes } = await listVolumes(engine);
  const brought = volumes.filter((volume) => volume.hostname === server.hostname);
  const kept = volumes.filter((volume) => volume.hostname === hostname);
  expectDistinctVolumes(server.hostname, hostname, brought, kept);
  for (const volume of brought) await keepFor(engine, volume, hostname);
}

/** Call it before a server goes. Its volumes' notes may have been pruned, or be those of a rename that was killed. */
export async function keepVolumesOf(engine: Engine, server: Container): Promise<void> {
  if (!server.labels.storages) return;
  for (const volume of (await listVolumes(engine)).volumes) {
    if (volume.serverId === server.id) await keepFor(engine, volume, volume.hostname);
  }
}

/** Makes the new note before it removes the old ones, so that an interruption loses nothing. */
async function keepFor(engine: Engine, { id, keptFor, notes }: Volume, hostname: string): Promise<void> {
  if (keptFor === hostname) return;
  const revision = String((notes.at(-1)?.revision ?? 0) + 1);
  const labels = engine.owner.labelFlags({ kind: 'note', volume: id, hostname, revision });
  await engine.run(`label ${id}`, ['volume', 'create', ...labels, `${id}-note-${revision}`], /already exists/);
  for (const note of notes) await remove(engine, note.id);
}

/** The account's volumes that no container uses. */
export async function unusedVolumes(engine: Engine): Promise<KeptVolume[]> {
  const unused = await unusedAmong(engine, (await listVolumes(engine)).volumes);
  return unused.map(({ id, name, hostname, sizeGb }) => ({ id, name, hostname, sizeGb }));
}

/** Removes the unused volumes of one server, or of all, and then the notes whose volume is gone. */
export async function removeUnusedVolumes(engine: Engine, hostname?: string): Promise<void> {
  const { volumes, notes } = await listVolumes(engine);
  const left = new Set(volumes.map(({ id }) => id));
  for (const volume of await unusedAmong(engine, volumes)) {
    if (hostname !== undefined && volume.hostname !== hostname) continue;
    await remove(engine, volume.id);
    left.delete(volume.id);
  }
  for (const note of notes) if (!left.has(note.volumeId)) await remove(engine, note.id);
}

async function unusedAmong(engine: Engine, volumes: Volume[]): Promise<Volume[]> {
  if (volumes.length === 0) return [];
  const names = await engine.run('list its volumes', ['volume', 'ls', '--quiet', '--filter=dangling=true']);
  return volumes.filter(({ id }) => names.split('\n').includes(id));
}

async function remove(engine: Engine, id: string): Promise<void> {
  await engine.run(`remove the volume ${id}`, ['volume', 'rm', id], VANISHED);
}
