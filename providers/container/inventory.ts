import type { Machine, Marks } from '../../src/providers/provider.js';
import type { Engine } from './engine.js';
import { type Labels, readLabels } from './labels.js';

/**
 * A server, a load balancer, or a note of a server's marks. Labels cannot change, so later marks are the labels of a container that is
 * never started. They can be written while the server is stopped, and come with the same listing.
 */
export interface Container {
  id: string;
  /** A server's is read from the container's name, which can change. The label has the one that it was made with. */
  hostname: string;
  image: string;
  state: string;
  exitCode?: number;
  labels: Labels;
}

interface Row {
  Id?: string;
  ID?: string;
  Names?: string[] | string;
  Image: string;
  ImageID?: string;
  State: string;
  ExitCode?: number;
  Labels: Record<string, string> | string | null;
}

const REBOOT_EXIT_CODE = 133;
const LIST_ATTEMPTS = 3;
const BETWEEN_STATES = ['restarting', 'stopping', 'removing'];
const NEVER_STARTED = ['created', 'configured', 'initialized'];

export async function listContainers(engine: Engine): Promise<Container[]> {
  const { owner } = engine;
  const format = engine.name === 'docker' ? '{{json .}}' : 'json';
  for (let attempt = 1; ; attempt++) {
    const answer = await engine.attempt(['ps', '--all', '--no-trunc', ...owner.filterFlags(), `--format=${format}`]);
    if (answer.ok) return parseRows(engine, answer.stdout).filter(({ labels }) => owner.owns(labels));
    // Try again, since Podman's listing can fail when a container is removed meanwhile.
    if (attempt === LIST_ATTEMPTS) throw engine.failure('list its containers', answer);
  }
}

function parseRows(engine: Engine, text: string): Container[] {
  const json = engine.name === 'docker' ? `[${text.split('\n').filter(Boolean).join(',')}]` : text;
  return (JSON.parse(json) as Row[]).map((row) => toContainer(engine, row));
}

function toContainer({ owner }: Engine, row: Row): Container {
  const labels = readLabels(row.Labels);
  const [name = ''] = typeof row.Names === 'string' ? row.Names.split(',') : (row.Names ?? []);
  return {
    id: row.Id ?? row.ID ?? '',
    hostname: owner.hostnameIn(name) ?? labels.hostname ?? '',
    image: row.ImageID ?? row.Image,
    state: row.State.toLowerCase(),
    exitCode: row.ExitCode,
    labels,
  };
}

export const isServer = ({ labels }: Container): boolean => labels.kind === 'server';

export const isBalancer = ({ labels }: Container): boolean => labels.kind === 'balancer';

/** Oldest first. */
export function notesOf(serverId: string, containers: Container[]): Container[] {
  return containers
    .filter(({ labels }) => labels.kind === 'marks' && labels.server === serverId)
    .sort((a, b) => Number(a.labels.revision) - Number(b.labels.revision) || a.id.localeCompare(b.id));
}

export function toMachine(server: Container, containers: Container[]): Machine {
  const { labels } = server;
  const marks = (notesOf(server.id, containers).at(-1) ?? server).labels.marks;
  return {
    id: server.id,
    hostname: server.hostname,
    ...stateOf(server),
    privateIp: labels.address,
    ...(labels.public === 'true' && { publicIp: labels.address }),
    marks: JSON.parse(marks ?? '{}') as Marks,
    defaultUser: labels.user,
    ...(labels['ssh-port'] && { endpoint: { host: '127.0.0.1', port: Number(labels['ssh-port']) } }),
    createdAt: Number(labels.created),
  };
}

function stateOf({ state, exitCode }: Container): Pick<Machine, 'state' | 'unfinished'> {
  if (state === 'running') return { state: 'running' };
  if (NEVER_STARTED.includes(state)) return { state: 'pending', unfinished: true };
  if (BETWEEN_STATES.includes(state)) return { state: 'pending', unfinished: false };
  if (state !== 'exited' && state !== 'stopped') return { state: 'unknown' };
  // Podman shows a rebooting container as exited. Starting it once more does no harm.
  return { state: exitCode === REBOOT_EXIT_CODE ? 'pending' : 'stopped' };
}
