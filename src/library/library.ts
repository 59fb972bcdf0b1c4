import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Problems } from '../errors/problems.js';
import { packagePath } from '../package-root.js';
import { resolvePath } from '../text/path.js';
import { FolderReader, subfolders } from './folder.js';
import { loadPackage, type Kind, type Package } from './package.js';

interface Root {
  folder: string;
  label: string;
}

/** Where packages are looked up: the infra's `library/`, each of `library_paths`, then the built-in one. */
export class Library {
  readonly roots: Root[];
  readonly folders: FolderReader;
  private readonly loaded = new Map<string, Package | undefined>();

  constructor(infraFolder: string | undefined, libraryPaths: string[]) {
    this.roots = [
      ...(infraFolder === undefined
        ? []
        : ['library', ...libraryPaths].map((path) => ({ folder: resolvePath(infraFolder, path), label: path }))),
      { folder: packagePath(''), label: 'built-in' },
    ];
    this.folders = new FolderReader([
      ...(infraFolder === undefined ? [] : [infraFolder]),
      ...this.roots.map((root) => root.folder),
    ]);
  }

  /** Mistakes in its manifest are noted the first time. */
  find(kind: Kind, name: string, problems: Problems): Package | undefined {
    const path = `${kind}s/${name}`;
    if (!this.loaded.has(path)) {
      const root = this.roots.find(({ folder }) => subfolders(join(folder, `${kind}s`)).includes(name));
      this.loaded.set(path, root && loadPackage(kind, name, join(root.folder, path), root.label, problems));
    }
    return this.loaded.get(path);
  }

  names(kind: Kind): string[] {
    return [...new Set(this.roots.flatMap(({ folder }) => subfolders(join(folder, `${kind}s`))))].sort();
  }

  hasScript(owner: Package, profile: string, action: string): boolean {
    return ['.sh', '.sh.j2'].some((ending) => existsSync(join(owner.folder, profile, action + ending)));
  }

  /** A file for `include`. The package's own library comes first, so that another cannot swap its helpers. */
  findFile(path: string, owner: Package): string | undefined {
    const folders = [join(owner.folder, '../..'), ...this.roots.map((root) => root.folder)];
    return folders.map((folder) => join(folder, path)).find((file) => existsSync(file));
  }
}
