import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { ProvisioningError } from '../../src/base/errors/error.js';
import type { Marks } from '../../src/providers/provider.js';
import { parseJson } from '../../src/base/text/json.js';
import { localAccount } from '../../src/base/this-machine.js';
import { createFile, listFolder, readIfThere, removeTree } from './files.js';
import type { KeyPair } from '../../src/providers/key-pair.js';

const VERSION = 1;
const RECORD = 'server.json';

export interface ServerRecord {
  id: string;
  infra: string;
  account: string;
  hostname: string;
  createdAt: number;
  marks: Marks;
  hostKey: KeyPair;
  loginKey: KeyPair;
  /** True once its hostname no longer follows from the name of its folder. */
  renamed?: boolean;
  /** Set before anything is removed, so that a half-deleted server never comes back. */
  deleting?: boolean;
}

/** All the files of one server. */
export class ServerFolder {
  readonly home: string;
  readonly keyFile: string;
  readonly log: string;
  /** The folder for what its daemons write while they run. */
  readonly run: string;
  private readonly record: string;

  constructor(readonly path: string) {
    this.home = join(path, 'home');
    this.keyFile = join(path, 'id_ed25519');
    this.log = join(path, 'daemon.log');
    this.run = join(path, 'run');
    this.record = join(path, RECORD);
  }

  read(): ServerRecord | undefined {
    const text = readIfThere(this.record);
    return text === undefined ? undefined : parseRecord(text, this.record);
  }

  /** Does nothing if there is a record already. */
  create(record: ServerRecord): void {
    createFile(this.record, serialize(record));
  }

  update(record: ServerRecord): void {
    writeFileAtomic.sync(this.record, serialize(record), { mode: 0o600 });
  }

  /** The value that marks this server's processes. It depends on the path, so that a copy of the folder has its own. */
  marker({ id }: ServerRecord): string {
    return createHash('sha256').update(id).update(realpathSync.native(this.path)).digest('hex').slice(0, 32);
  }

  /** Removes the record last, so that the server is listed for as long as anything of it is left. */
  async remove(): Promise<void> {
    for (const { name } of listFolder(this.path)) {
      if (name !== RECORD) await removeTree(Buffer.from(join(this.path, name)));
    }
    await removeTree(Buffer.from(this.path));
  }
}

export const loginName = (): string => localAccount()?.username ?? 'local';

function serialize(record: ServerRecord): string {
  return `${JSON.stringify({ version: VERSION, ...record }, undefined, 2)}\n`;
}

function parseRecord(text: string, file: string): ServerRecord {
  const stored = parseJson(text) as (Partial<ServerRecord> & { version?: unknown }) | null | undefined;
  if (typeof stored?.version === 'number' && stored.version > VERSION) {
    throw new ProvisioningError('local_record_invalid', `${file} was written by a newer version of provisioning`, {
      hint: 'Upgrade provisioning.',
    });
  }
  const texts = [stored?.id, stored?.infra, stored?.hostname, stored?.hostKey?.private, stored?.loginKey?.private];
  if (stored?.version !== VERSION || !stored.marks || texts.some((value) => typeof value !== 'string')) {
    throw new ProvisioningError('local_record_invalid', `${file} is damaged`, {
      hint: 'Remove that file. Creating the server again then gives it new keys and keeps its home folder.',
    });
  }
  return stored as ServerRecord;
}
