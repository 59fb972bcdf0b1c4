import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { LIMITS } from '../../base/limits.js';
import { Memo, oncePerObject } from '../../base/memo.js';
import { Checkout } from './checkout.js';
import { readPackageFile, type PackageFile } from './file.js';
import { isScrap } from './scraps.js';

export function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

export function subfolders(folder: string): string[] {
  if (!isFolder(folder)) return [];
  return readdirSync(folder, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith('.'))
    .filter((entry) => entry.isDirectory() || (entry.isSymbolicLink() && isFolder(join(folder, entry.name))))
    .map((entry) => entry.name)
    .sort();
}

/** The paths of the empty folders that were found among these files. */
export const emptyFoldersOf = oncePerObject<PackageFile[], string[]>(() => []);

/** Reads each folder of scripts once, however many servers get it. */
export class FolderReader {
  private readonly folders = new Memo<PackageFile[]>();
  private readonly checkout = new Checkout();

  /** A link may lead only into `trusted`, so that a package from elsewhere cannot pick up the operator's keys. */
  constructor(private readonly trusted: string[]) {}

  /** Reads the files below `source`, or that one file. Their paths start with `prefix`. */
  read(source: string, prefix = ''): PackageFile[] {
    return this.folders.get(`${source}\0${prefix}`, () => {
      const files: PackageFile[] = [];
      this.collect(source, prefix, [realpathSync(source)], files);
      return files;
    });
  }

  private collect(source: string, path: string, ancestors: string[], files: PackageFile[]): void {
    const stats = statSync(source);
    if (stats.isFile()) {
      files.push(readPackageFile(source, path, stats, this.checkout));
      if (files.length <= LIMITS.packageFiles) return;
      throw invalid(`${ancestors[0]} holds more than ${LIMITS.packageFiles} files`, 'Pack them into an archive.');
    }
    if (!stats.isDirectory()) throw invalid(`${source} is neither a file nor a folder`);
    const entries = readdirSync(source, { withFileTypes: true }).filter(({ name }) => !isScrap(name));
    if (entries.length === 0 && path !== '') emptyFoldersOf(files).push(path);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const child = join(source, entry.name);
      const real = entry.isSymbolicLink() ? this.follow(child, ancestors) : join(ancestors.at(-1) ?? '', entry.name);
      this.collect(child, path ? `${path}/${entry.name}` : entry.name, [...ancestors, real], files);
    }
  }

  private follow(link: string, ancestors: string[]): string {
    if (!existsSync(link)) throw invalid(`the link ${link} leads nowhere`);
    const target = realpathSync(link);
    if (ancestors.includes(target)) throw invalid(`the link ${link} leads to a folder that holds it`);
    const roots = [ancestors[0] ?? '', ...this.trusted.filter(isFolder).map((folder) => realpathSync(folder))];
    if (roots.some((root) => target.startsWith(root + sep))) return target;
    throw invalid(`the link ${link} leads out of the infra and its libraries`, 'Copy the file into the package.');
  }
}

function invalid(message: string, hint?: string): ProvisioningError {
  return new ProvisioningError('invalid_package', message, { hint });
}
