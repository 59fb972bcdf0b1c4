import { randomUUID } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, ProvisioningError } from '../../src/base/errors/error.js';
import type { Machine, MachineSpec, Marks, Provider, ProviderContext } from '../../src/providers/provider.js';
import { DaemonBalancers } from './balancer/balancers.js';
import { isRunning, lastClaim, LOOPBACK } from './claims.js';
import { endProcesses } from './end-processes.js';
import { unlessJustDeleted } from './files.js';
import { loginName, type ServerFolder, type ServerRecord } from './folder.js';
import { generateKeyPair } from '../../src/providers/key-pair.js';
import { hostnameTaken } from '../../src/providers/rename-conflicts.js';
import { findFolder, folderFor, hostnameIn, serverFolders } from './hostnames.js';
import { launch } from './launch.js';

export class LocalServers implements Provider {
  readonly balancers: DaemonBalancers;
  private readonly root: string;

  constructor(private readonly context: ProviderContext) {
    this.root = join(context.workPath, 'local');
    this.balancers = new DaemonBalancers(context, {
      root: context.workPath,
      makeRoot: () => context.workFolder(),
      program: 'dist/local-balancer.js',
      addressForServers: LOOPBACK,
    });
  }

  async list(): Promise<Machine[]> {
    const folders = serverFolders(this.root);
    const machines = await Promise.all(folders.map((folder) => this.describe(folder).catch(unlessJustDeleted)));
    return machines.filter((machine) => machine !== undefined);
  }

  async create({ hostname, marks }: MachineSpec): Promise<void> {
    let folder = folderFor(this.root, hostname);
    const earlier = folder.read();
    if (earlier?.deleting) {
      await this.erase(folder, earlier);
      folder = folderFor(this.root, hostname);
    }

    this.context.workFolder();
    mkdirSync(folder.path, { recursive: true, mode: 0o700 });
    const { infraName: infra, accountName: account } = this.context;
    const keys = { hostKey: generateKeyPair(), loginKey: generateKeyPair() };
    folder.create({ id: randomUUID(), infra, account, hostname, createdAt: Date.now(), marks, ...keys });

    const record = folder.read();
    if (!record) throw gone(hostname);
    if (!this.owns(record) || record.hostname !== hostname) {
      const owner = `${record.hostname} of the infra "${record.infra}", on the account "${record.account}"`;
      throw new ProvisioningError('local_name_taken', `${folder.path} holds the server ${owner}`, {
        hint: 'Delete that server under the names that made it, or remove its folder.',
      });
    }
    await launch(folder, record, this.context.signal);
  }

  async start(machine: Machine): Promise<void> {
    const { folder, record } = this.find(machine);
    if (!record || record.deleting) throw gone(machine.hostname);
    await launch(folder, record, this.context.signal);
  }

  async stop(machine: Machine): Promise<void> {
    const { folder, record } = this.find(machine);
    if (record) await this.halt(folder, record);
    // A half-made or half-deleted server never shows as stopped, so fail rather than let the caller wait.
    if (!record || record.deleting || !lastClaim(folder)) throw gone(machine.hostname);
  }

  async delete(machine: Machine): Promise<void> {
    const { folder, record } = this.find(machine);
    if (record) await this.erase(folder, record);
    else if (!folder.read()) await folder.remove();
  }

  mark(machine: Machine, marks: Marks): Promise<void> {
    const { folder, record } = this.find(machine);
    if (!record) return Promise.reject(gone(machine.hostname));
    folder.update({ ...record, marks });
    return Promise.resolve();
  }

  rename({ hostname }: MachineSpec, machine: Machine): Promise<void> {
    const holder = findFolder(this.root, hostname);
    if (holder?.read()?.id === machine.id) return Promise.resolve();
    if (holder) return Promise.reject(hostnameTaken(machine.hostname, hostname));
    const { folder, record } = this.find(machine);
    if (!record) return Promise.reject(gone(machine.hostname));
    folder.update({ ...record, hostname, renamed: true });
    return Promise.resolve();
  }

  async release(): Promise<void> {
    await rmdir(this.root).catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT', 'ENOTEMPTY', 'EEXIST')) throw error;
    });
  }

  private async describe(folder: ServerFolder): Promise<Machine | undefined> {
    const record = folder.read();
    const hostname = hostnameIn(folder, record);
    if (!record) return { id: 'unmade', hostname, state: 'pending', marks: {} };
    if (!this.owns(record)) return undefined;

    const claim = lastClaim(folder);
    const running = await isRunning(claim, folder.marker(record));
    let state: Machine['state'] = running ? 'running' : 'stopped';
    if (!claim || record.deleting) state = 'pending';
    const port = claim?.daemon?.port;
    return {
      id: record.id,
      hostname,
      state,
      publicIp: LOOPBACK,
      privateIp: LOOPBACK,
      marks: record.marks,
      hostKeys: [record.hostKey.public],
      createdAt: record.createdAt,
      // A stopped server has no endpoint, since another server may be listening on its last port by now.
      endpoint: running && port ? { host: LOOPBACK, port, user: loginName(), keyFile: folder.keyFile } : undefined,
    };
  }

  private async erase(folder: ServerFolder, record: ServerRecord): Promise<void> {
    folder.update({ ...record, deleting: true });
    await this.halt(folder, record);
    await folder.remove();
  }

  private async halt(folder: ServerFolder, record: ServerRecord): Promise<void> {
    const left = await endProcesses(folder.marker(record));
    if (left.length === 0) return;
    const message = `${record.hostname} has processes that could not be ended: ${left.join(', ')}`;
    throw new ProvisioningError('local_stop_failed', message, {
      hint: 'They may run as another user, through sudo. End them, then run the command again.',
    });
  }

  /** The server's folder and record. The record is undefined if it is gone, even if another server has its hostname now. */
  private find({ hostname, id }: Machine): { folder: ServerFolder; record?: ServerRecord } {
    const folder = folderFor(this.root, hostname);
    const record = folder.read();
    return record?.id === id && this.owns(record) ? { folder, record } : { folder };
  }

  private owns({ infra, account }: ServerRecord): boolean {
    return infra === this.context.infraName && account === this.context.accountName;
  }
}

function gone(hostname: string): ProvisioningError {
  return new ProvisioningError('server_missing', `The local server ${hostname} is deleted or only half made`, {
    hint: '`provisioning server create` makes it.',
  });
}
