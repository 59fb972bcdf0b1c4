// Reads the account's volumes, and whose each one is.
import { ProvisioningError } from '../../src/base/errors/error.js';
import { retry } from '../../src/base/retry.js';
import type { KeptVolume } from '../../src/providers/provider.js';
import type { Engine } from './engine.js';
import { type Container, isServer, listContainers } from './inventory.js';
import { type Labels, readLabels } from './labels.js';

/** A volume's name and labels cannot change, so a later hostname is in the labels of an empty volume beside it. */
interface Note {
  id: string;
  volumeId: string;
  hostname: string;
  revision: number;
}

/** Its `hostname` is that of the server that mounts it, or else `keptFor`. */
export interface Volume extends KeptVolume {
  serverId?: string;
  /** The hostname in its last note, or else in its own labels. */
  keptFor: string;
  /** Oldest first. */
  notes: Note[];
}

export interface VolumeList {
  volumes: Volume[];
  /** Also those whose volume is gone. */
  notes: Note[];
}

interface Inspected {
  id: string;
  labels: Labels;
}

export const VANISHED = /no such volume/i;
const LIST_ATTEMPTS = 20;

export async function listVolumes(engine: Engine): Promise<VolumeList> {
  // Servers are deleted in parallel, so a volume can vanish between being listed and being inspected.
  const shouldRetry = (error: unknown, attempt: number): boolean =>
    attempt < LIST_ATTEMPTS && error instanceof ProvisioningError && error.details.some((line) => VANISHED.test(line));
  const all = await retry(() => inspectAll(engine), { firstMs: 0, shouldRetry });
  if (all.length === 0) return { volumes: [], notes: [] };

  const servers = (await listContainers(engine)).filter(isServer);
  const notes = all.filter(isNote).map(toNote);
  notes.sort((a, b) => a.revision - b.revision);
  const toVolume = ({ id, labels: { storage: name = '', hostname = '', size } }: Inspected): Volume => {
    const own = notes.filter(({ volumeId }) => volumeId === id);
    const keptFor = own.at(-1)?.hostname ?? hostname;
    const server = servers.find((each) => mounts(engine, each, id, name));
    const owner = server?.hostname ?? keptFor;
    return { id, name, hostname: owner, sizeGb: Number(size), serverId: server?.id, keptFor, notes: own };
  };
  return { volumes: all.filter((each) => !isNote(each)).map(toVolume), notes };
}

async function inspectAll(engine: Engine): Promise<Inspected[]> {
  const listed = await engine.run('list its volumes', ['volume', 'ls', '--quiet', ...engine.owner.filterFlags()]);
  const names = listed.split('\n').filter(Boolean);
  if (names.length === 0) return [];
  const json = await engine.run('inspect its volumes', ['volume', 'inspect', ...names]);
  return (JSON.parse(json) as { Name: string; Labels: Record<string, string> | null }[])
    .map(({ Name, Labels }) => ({ id: Name, labels: readLabels(Labels) }))
    .filter(({ labels }) => engine.owner.owns(labels));
}

const isNote = ({ labels }: Inspected): boolean => labels.kind === 'note';

function toNote({ id, labels: { volume = '', hostname = '', revision } }: Inspected): Note {
  return { id, volumeId: volume, hostname, revision: Number(revision) };
}

/** A container without the label `volumes` mounts those that are named after its first hostname. */
function mounts({ owner }: Engine, { labels }: Container, volumeId: string, storage: string): boolean {
  if (labels.volumes !== undefined) return labels.volumes.split(' ').includes(volumeId);
  const hasStorage = labels.storages?.split(', ').some((text) => text.startsWith(`${storage} at `)) ?? false;
  return hasStorage && volumeId === owner.name(labels.hostname ?? '', storage);
}
