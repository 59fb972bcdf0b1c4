import { ProvisioningError } from '../../src/base/errors/error.js';
import type {
  Difference,
  KeptVolume,
  Machine,
  MachineSpec,
  Marks,
  Provider,
  ProviderContext,
  Removal,
} from '../../src/providers/provider.js';
import { hostnameTaken } from '../../src/providers/rename-conflicts.js';
import { ContainerBalancers } from './balancers.js';
import { Creator } from './creator.js';
import { differencesOf } from './differences.js';
import { Engine } from './engine.js';
import { type Container, isBalancer, isServer, listContainers, notesOf, toMachine } from './inventory.js';
import { removeNetwork } from './network.js';
import { keepVolumesOf, removeUnusedVolumes, renameVolumes, unusedVolumes } from './volumes.js';

const SHUTDOWN_SECONDS = '60';
const RECENT_MS = 2000;
const ALREADY_GOING = /no such container|already in progress/i;

export class ContainerProvider implements Provider {
  readonly balancers: ContainerBalancers;
  private readonly engine: Engine;
  private readonly creator: Creator;
  private lastListed: Container[] = [];
  /** The listing that was started last. */
  private latest: { containers: Promise<Container[]>; endedAt: number } | undefined;

  constructor(context: ProviderContext) {
    this.engine = new Engine(context);
    this.creator = new Creator(this.engine);
    this.balancers = new ContainerBalancers(this.engine, this.creator, {
      list: () => this.containers(),
      recent: () => this.recentContainers(),
      start: (id, what, hint) => this.startContainer(id, what, hint),
      remove: (id, what) => this.remove(id, what),
    });
  }

  async list(): Promise<Machine[]> {
    const containers = await this.containers();
    return containers.filter(isServer).map((server) => toMachine(server, containers));
  }

  async create(spec: MachineSpec): Promise<void> {
    await this.start({ id: await this.creator.ensure(spec), hostname: spec.hostname });
  }

  async start({ id, hostname }: Pick<Machine, 'id' | 'hostname'>): Promise<void> {
    const hint = `If its address or port is taken, \`provisioning server replace ${hostname}\` chooses anew.`;
    await this.startContainer(id, hostname, hint);
  }

  async stop({ id, hostname }: Machine): Promise<void> {
    await this.engine.run(`stop ${hostname}`, ['stop', '-t', SHUTDOWN_SECONDS, id]);
  }

  async delete({ id, hostname }: Machine, _timeoutMs?: number, { deleteVolumes }: Removal = {}): Promise<void> {
    const server = await this.find(id);
    if (server) await keepVolumesOf(this.engine, server);
    await this.remove(id, hostname);
    this.creator.forget(hostname);
    await this.removeNotes(notesOf(id, await this.containers()));
    if (deleteVolumes) await removeUnusedVolumes(this.engine, hostname);
  }

  /** Makes the new note before it removes the old ones, so that an interruption loses nothing. */
  async mark({ id, hostname }: Machine, marks: Marks): Promise<void> {
    const containers = await this.containers();
    const server = containers.find((container) => container.id === id);
    if (!server) throw new ProvisioningError('server_missing', `The container of ${hostname} no longer exists`);
    const { owner } = this.engine;
    const older = notesOf(id, containers);
    const revision = String(Number(older.at(-1)?.labels.revision ?? 0) + 1);
    const labels = owner.labelFlags({ kind: 'marks', server: id, revision, marks: JSON.stringify(marks) });
    const name = owner.name(hostname, 'marks', Math.random().toString(36).slice(2, 8));
    const flags = [`--name=${name}`, '--pull=never', '--network=none', '--entrypoint=/bin/true', ...labels];
    await this.engine.run(`label ${hostname}`, ['create', ...flags, server.image]);
    await this.removeNotes(older);
  }

  async release({ deleteVolumes }: Removal = {}): Promise<void> {
    const containers = await this.containers();
    if (containers.some(isServer) || containers.some(isBalancer)) return;
    await this.removeNotes(containers);
    await removeNetwork(this.engine);
    if (deleteVolumes) await removeUnusedVolumes(this.engine);
  }

  async differences(spec: MachineSpec, { id }: Machine): Promise<Difference[]> {
    const server = await this.find(id);
    return server ? differencesOf(spec, server.labels) : [];
  }

  /** The container's name comes last, since that is what it is listed by. */
  async rename({ hostname }: MachineSpec, { id, hostname: former }: Machine): Promise<void> {
    const servers = (await this.containers()).filter(isServer);
    const server = servers.find((container) => container.id === id);
    if (!server) throw new ProvisioningError('server_missing', `The container of ${former} no longer exists`);
    if (server.hostname === hostname) return;
    if (servers.some((other) => other.hostname === hostname)) throw hostnameTaken(former, hostname);
    await renameVolumes(this.engine, server, hostname);
    await this.engine.run(`rename ${former}`, ['rename', id, this.engine.owner.name(hostname)]);
    this.creator.forget(former);
  }

  keptVolumes(): Promise<KeptVolume[]> {
    return unusedVolumes(this.engine);
  }

  /** From the last list, if that has it. */
  private async find(id: string): Promise<Container | undefined> {
    const isIt = (container: Container): boolean => container.id === id;
    return this.lastListed.find(isIt) ?? (await this.containers()).find(isIt);
  }

  private async containers(): Promise<Container[]> {
    const listing = { containers: listContainers(this.engine), endedAt: Infinity };
    this.latest = listing;
    this.lastListed = await listing.containers.finally(() => (listing.endedAt = performance.now()));
    return this.lastListed;
  }

  private recentContainers(): Promise<Container[]> | undefined {
    const { latest } = this;
    return latest && performance.now() - latest.endedAt < RECENT_MS ? latest.containers : undefined;
  }

  private async startContainer(id: string, what: string, hint: string): Promise<void> {
    const answer = await this.engine.attempt(['start', id]);
    // Another run, or the end of a reboot, may have started it in the same moment.
    if (answer.ok || (await this.containers()).some((found) => found.id === id && found.state === 'running')) return;
    throw this.engine.failure(`start ${what}`, answer, hint);
  }

  private async removeNotes(notes: Container[]): Promise<void> {
    for (const { id } of notes) await this.remove(id, 'old marks');
  }

  /** Removes one container, but not its named volumes. Given several, Podman would remove none if one is missing. */
  private async remove(id: string, what: string): Promise<void> {
    const atOnce = this.engine.name === 'podman' ? ['--time=0'] : [];
    await this.engine.run(`remove ${what}`, ['rm', '--force', '--volumes', ...atOnce, id], ALREADY_GOING);
  }
}
