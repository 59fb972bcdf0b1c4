import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Problems } from '../../base/errors/problems.js';
import { Memo } from '../../base/memo.js';
import { packagePath } from '../../base/package-root.js';
import { FolderReader, subfolders } from './folder.js';
import { loadPackage, type Kind, type Package } from './package.js';
import { Upload } from './upload.js';

export interface Root {
  folder: string;
  /** As shown to the user. */
  label: string;
}

/** Where packages are looked up: the infra's `library/`, each of `library_paths`, then the built-in one. */
export class Library {
  readonly roots: Root[];
  readonly folders: FolderReader;
  private readonly loaded = new Memo<Package | undefined>();
  private readonly uploads = new Memo<Upload>();

  constructor(infraFolder: string | undefined, others: Root[]) {
    const builtIn = { folder: packagePath(''), label: 'built-in' };
    if (infraFolder === undefined) {
      this.roots = [builtIn];
      this.folders = new FolderReader([builtIn.folder]);
      return;
    }
    this.roots = [{ folder: join(infraFolder, 'library'), label: 'library' }, ...others, builtIn];
    this.folders = new FolderReader([infraFolder, ...this.roots.map((root) => root.folder)]);
  }

  /** Finds and loads a package. Mistakes in its manifest are reported only by the first call. */
  find(kind: Kind, name: string, problems: Problems): Package | undefined {
    const path = `${kind}s/${name}`;
    return this.loaded.get(path, () => {
      const root = this.roots.find(({ folder }) => subfolders(join(folder, `${kind}s`)).includes(name));
      return root && loadPackage(kind, name, join(root.folder, path), root.label, problems);
    });
  }

  names(kind: Kind): string[] {
    return [...new Set(this.roots.flatMap(({ folder }) => subfolders(join(folder, `${kind}s`))))].sort();
  }

  /** Lists a file or folder once, however many servers get it. */
  upload(path: string, infraFolders: readonly string[]): Upload {
    return this.uploads.get(path, () => new Upload(path, infraFolders));
  }

  hasScript(owner: Package, profile: string, action: string): boolean {
    return ['.sh', '.sh.j2'].some((ending) => existsSync(join(owner.folder, profile, action + ending)));
  }

  /** Finds a file for `include`. The package's own library comes first, so that another cannot swap its helpers. */
  findFile(path: string, owner: Package): string | undefined {
    const folders = [join(owner.folder, '../..'), ...this.roots.map((root) => root.folder)];
    return folders.map((folder) => join(folder, path)).find((file) => existsSync(file));
  }
}
