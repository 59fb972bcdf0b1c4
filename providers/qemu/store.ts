// The folder that stands for a cloud's account. Each server, volume and network is a folder in it, with a record.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { hasCode, ProvisioningError } from '../../src/base/errors/error.js';
import { processExists } from '../../src/base/this-machine.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';
import { LABEL, shortDigest, type Labels } from '../../src/providers/cloud/labels.js';

const FORMAT = 1;

interface Records {
  server: {
    hostname: string;
    plan: string;
    rootGb: number;
    createdAt: number;
    user: string;
    isPublic: boolean;
    networkId: string;
    address: string;
    /** On 127.0.0.1. */
    sshPort: number;
  };
  volume: { sizeGb: number; serverId?: string };
  network: { range: string };
}

type Kind = keyof Records;

export type Stored<Each extends Kind> = Records[Each] & { id: string; labels: Labels };

/** Whether this is the name of a draft whose process has ended. */
export function isAbandoned(name: string): boolean {
  const [, pid] = /^draft\.(\d+)\./.exec(name) ?? [];
  return pid !== undefined && !processExists(Number(pid));
}

/**
 * An id is the name of its folder, a dot and a random part. The name follows from what the thing is, so there are never
 * two of it. It is short, since the path of a socket may have only about 100 bytes.
 */
export class Store {
  constructor(
    readonly root = join(process.env.XDG_DATA_HOME || join(homedir(), '.local/share'), 'provisioning/qemu'),
  ) {}

  path(id: string, file = ''): string {
    return join(this.root, id.replace(/\..*/, ''), file);
  }

  async list<Each extends Kind>(kind: Each): Promise<Stored<Each>[]> {
    const names = (await this.names()).filter((name) => name.startsWith(`${kind}-`));
    const found = await Promise.all(names.map((name) => this.read<Each>(name)));
    return found.filter((each) => each !== undefined);
  }

  async get<Each extends Kind>(id: string): Promise<Stored<Each>> {
    const stored = await this.read<Each>(id);
    if (stored?.id !== id) throw new ApiError('missing', `${id} no longer exists`);
    return stored;
  }

  /** `fill` puts the files into a draft, and returns the record. The draft then gets its name in one step. */
  async make<Each extends Kind>(
    kind: Each,
    { identity, labels }: { identity: string; labels: Labels },
    fill: (folder: string, id: string) => Promise<Records[Each]> | Records[Each],
  ): Promise<string> {
    const id = `${await this.folderName(kind, identity, labels)}.${randomBytes(4).toString('hex')}`;
    await this.sweep();
    const draft = this.newDraft();
    await mkdir(draft, { recursive: true, mode: 0o700 });
    try {
      const record = await fill(draft, id);
      await writeFile(join(draft, 'record.json'), JSON.stringify({ format: FORMAT, id, ...record }), { flush: true });
      await writeFile(join(draft, 'labels.json'), JSON.stringify(labels), { flush: true });
      await rename(draft, this.path(id));
      return id;
    } catch (error) {
      await rm(draft, { recursive: true, force: true });
      throw hasCode(error, 'ENOTEMPTY', 'EEXIST') ? new ApiError('exists', `${this.path(id)} exists already`) : error;
    }
  }

  async update<Each extends Kind>(id: string, changes: Partial<Records[Each]>): Promise<void> {
    const { labels, ...record } = await this.get<Each>(id);
    await writeFileAtomic(this.path(id, 'record.json'), JSON.stringify({ ...record, ...changes }));
  }

  /** Labels have a file of their own, so that writing them never undoes a change to the record. */
  async setLabels(id: string, labels: Labels): Promise<void> {
    await this.get(id);
    await writeFileAtomic(this.path(id, 'labels.json'), JSON.stringify(labels));
  }

  /** It becomes a draft first, so that it is never half there. */
  async remove(id: string): Promise<void> {
    await this.get(id);
    const draft = this.newDraft();
    await rename(this.path(id), draft).catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT')) throw error;
    });
    await rm(draft, { recursive: true, force: true });
  }

  /** Removes the drafts that killed runs have left. */
  async sweep(): Promise<void> {
    for (const name of (await this.names()).filter(isAbandoned)) {
      await rm(join(this.root, name), { recursive: true, force: true });
    }
  }

  /** What was renamed stays in its folder, where QEMU has files open. The next of its old hostname gets another. */
  private async folderName(kind: Kind, identity: string, labels: Labels): Promise<string> {
    for (let number = 1; ; number++) {
      const name = `${kind}-${shortDigest(number === 1 ? identity : `${identity} ${number}`)}`;
      const holder = (await this.read(name))?.labels[LABEL.host];
      if (holder === undefined || holder === labels[LABEL.host]) return name;
    }
  }

  private newDraft(): string {
    return join(this.root, `draft.${process.pid}.${randomBytes(4).toString('hex')}`);
  }

  private async names(): Promise<string[]> {
    return existsSync(this.root) ? readdir(this.root) : [];
  }

  private async read<Each extends Kind>(id: string): Promise<Stored<Each> | undefined> {
    const json = async (file: string): Promise<unknown> => JSON.parse(await readFile(this.path(id, file), 'utf8'));
    let stored: Stored<Each> & { format: number };
    try {
      stored = Object.assign((await json('record.json')) as typeof stored, { labels: await json('labels.json') });
    } catch (error) {
      if (hasCode(error, 'ENOENT')) return undefined;
      if (!(error instanceof SyntaxError)) throw error;
      const hint = 'Repair it, or move that folder away.';
      throw new ProvisioningError('unknown_format', `A record in ${this.path(id)} is not JSON`, { hint });
    }
    if (stored.format === FORMAT) return stored;
    throw new ProvisioningError('unknown_format', `The record in ${this.path(id)} is not of format ${FORMAT}`, {
      hint: 'A newer version of provisioning wrote it. Upgrade.',
    });
  }
}
