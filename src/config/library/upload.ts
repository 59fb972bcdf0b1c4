// A file or folder that a variable with `upload: true` names. Unlike a package's files, nothing in it is rendered or
// cleaned, and links stay links, since it is usually the output of a build.
import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, readlinkSync, statSync, type Stats } from 'node:fs';
import { basename, join } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { count } from '../../base/text/words.js';
import { hashesOf, stampOf } from './file-hashes.js';
import { isScrap } from './scraps.js';

/** `.provisioning` holds this tool's logs and keys. */
const isLeftOut = (name: string): boolean => name === '.provisioning' || isScrap(name);

export interface UploadEntry {
  /** Within the upload. */
  path: string;
  type: 'file' | 'directory' | 'symlink';
  /** Where it is on this machine, and how it was when the upload was listed. */
  source: string;
  size: number;
  modified: number;
  mode: 0o644 | 0o755;
  target?: string;
  /** For the cache of hashes. */
  stamp?: string;
}

export class Upload {
  /** A folder comes before what is in it. */
  readonly entries: UploadEntry[] = [];
  /** Undefined for a folder. */
  readonly fileName: string | undefined;
  private knownSignatures: Map<string, string> | undefined;
  private knownHash: string | undefined;

  constructor(
    private readonly source: string,
    /** These are left out where they lie within it, as when an app's repository holds its infra. */
    private readonly infraFolders: readonly string[],
  ) {
    const stats = statSync(source);
    this.fileName = stats.isDirectory() ? undefined : basename(source);
    this.add(source, this.fileName ?? '', stats);
  }

  /** By path: a text that changes whenever that entry does. */
  get signatures(): Map<string, string> {
    if (this.knownSignatures) return this.knownSignatures;
    const files = this.entries.filter(({ type }) => type === 'file');
    const hashes = new Map(hashesOf(this.source, files).map((hash, index) => [files[index], hash]));
    this.knownSignatures = new Map(this.entries.map((entry) => [entry.path, signatureOf(entry, hashes.get(entry))]));
    return this.knownSignatures;
  }

  get hash(): string {
    this.knownHash ??= createHash('sha256')
      .update(JSON.stringify([...this.signatures]))
      .digest('hex');
    return this.knownHash;
  }

  describe(): string {
    const files = this.entries.filter(({ type }) => type === 'file');
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    return `${count(files.length, 'file')}, ${formatBytes(bytes)}, ${this.hash.slice(0, 12)}`;
  }

  private add(source: string, path: string, stats: Stats): void {
    if (this.entries.length >= LIMITS.uploadFiles) {
      const message = `${this.source} holds more than ${LIMITS.uploadFiles} files`;
      throw new ProvisioningError('over_limit', message, { hint: 'Pack them into an archive.' });
    }
    const entry = { path, source, size: 0, modified: stats.mtimeMs, mode: 0o755 } as const;
    if (stats.isFile()) {
      const mode = stats.mode & 0o100 ? 0o755 : 0o644;
      this.entries.push({ ...entry, type: 'file', size: stats.size, mode, stamp: stampOf(stats) });
    } else if (stats.isSymbolicLink()) {
      this.entries.push({ ...entry, type: 'symlink', target: readlinkSync(source) });
    } else if (stats.isDirectory()) {
      if (path !== '') this.entries.push({ ...entry, type: 'directory' });
      for (const name of readdirSync(source).sort()) {
        if (isLeftOut(name) || this.infraFolders.includes(join(source, name))) continue;
        this.add(join(source, name), path === '' ? name : `${path}/${name}`, lstatSync(join(source, name)));
      }
    } else {
      throw new ProvisioningError('unreadable_file', `${source} is neither a file, a folder nor a link`);
    }
  }
}

function signatureOf({ type, mode, target }: UploadEntry, hash: string | undefined): string {
  if (type === 'file') return `${mode.toString(8)} ${hash}`;
  return type === 'symlink' ? `-> ${target}` : type;
}

/** Call it once a file has been sent. A build that is still running would otherwise arrive in pieces of two versions. */
export function requireUnchanged({ source, size, modified }: UploadEntry): void {
  const stats = statSync(source, { throwIfNoEntry: false });
  if (stats?.size === size && stats.mtimeMs === modified) return;
  throw new ProvisioningError('unreadable_file', `${source} has changed since this command began`, {
    hint: 'Let the build finish, and run the command again.',
  });
}
