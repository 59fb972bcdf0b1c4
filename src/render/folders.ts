import { existsSync } from 'node:fs';
import { join, posix, relative } from 'node:path';
import type { InstallMode } from '../../schemas/source/definitions.js';
import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { packagePath } from '../base/package-root.js';
import type { PackageFile } from '../config/library/file.js';
import { emptyFoldersOf, isFolder, subfolders } from '../config/library/folder.js';
import { entriesOf, positionOf } from '../config/yaml/tree.js';
import type { FolderSource, Script } from '../remote/runner/record.js';
import type { Infra, Install } from '../config/settings/infra.js';
import { ownFolderOf } from '../config/settings/installs.js';

export interface Folder {
  source: FolderSource;
  files: PackageFile[];
  /** They are no part of the digest, since git does not keep them. */
  emptyFolders?: string[];
}

const SOURCES: Record<InstallMode, FolderSource[]> = {
  library: ['library'],
  server: ['server'],
  'library-server': ['library', 'server'],
  'server-library': ['server', 'library'],
  getfile: ['server'],
};

export const isCombined = (mode: InstallMode): boolean => SOURCES[mode].length > 1;

/** All files of the folders, each with its `SOURCE/PATH`. */
export function filesIn(folders: Folder[]): { path: string; file: PackageFile }[] {
  return folders.flatMap(({ source, files }) => files.map((file) => ({ path: `${source}/${file.path}`, file })));
}

/** The folders that `mode` runs, in order, before rendering. */
export function foldersOf(infra: Infra, install: Install, mode: InstallMode): Folder[] {
  return SOURCES[mode].flatMap((source) => {
    const folder = source === 'library' ? libraryFolder(install, mode) : ownFolder(infra, install, mode);
    if (folder === undefined) return [];
    const files = withIncludes(infra, install, infra.library.folders.read(folder));
    checkEntry(install, files, relative(infra.folder, folder));
    return [{ source, files, emptyFolders: emptyFoldersOf(files) }];
  });
}

function libraryFolder(install: Install, mode: InstallMode): string {
  const { package: found, profile, entry, kind, packageName, locate } = install;
  if (!found) {
    const message = `mode ${mode} needs a library ${kind} "${packageName}", and there is none`;
    const hint = `Mode "server" runs only the server's own folder.`;
    throw new ProvisioningError('unknown_package', message, { position: locate(), hint });
  }
  if (found.profiles.includes(profile)) return join(found.folder, profile);
  throw new ProvisioningError('unknown_profile', `${packageName} has no profile "${profile}"`, {
    position: 'profile' in entry ? positionOf(entry, 'profile') : locate(),
    hint:
      suggest(profile, found.profiles) ??
      `Its scripts belong in a subfolder: ${kind}s/${packageName}/${profile}/install.sh.`,
  });
}

function ownFolder(infra: Infra, install: Install, mode: InstallMode): string | undefined {
  const folder = ownFolderOf(infra, install);
  if (isFolder(folder)) return folder;
  if (isCombined(mode)) {
    const parent = join(folder, '..');
    if (!existsSync(parent) || subfolders(parent).length > 0) return undefined;
  }
  throw new ProvisioningError('missing_folder', `mode ${mode} needs the folder ${relative(infra.folder, folder)}`, {
    position: install.locate(),
    hint: "A server's own scripts lie in a subfolder that is named after the profile.",
  });
}

const helpers = new WeakSet<PackageFile>();

/** True for an included file of the built-in library's shared/. */
export const isBuiltInHelper = (file: PackageFile): boolean => helpers.has(file);

const included = new WeakMap<PackageFile[], PackageFile[]>();

/** A folder's files, and those that its manifest includes. */
export function withIncludes(infra: Infra, { package: found }: Install, own: PackageFile[]): PackageFile[] {
  let files = included.get(own);
  if (files) return files;
  files = [...own];
  emptyFoldersOf(files).push(...emptyFoldersOf(own));
  for (const [index, written] of entriesOf(found?.manifest.include)) {
    const path = posix.normalize(String(written)).replace(/\/$/, '');
    const escapes = /^(\/|\.\.?(\/|$))/.test(path);
    const file = escapes || !found ? undefined : infra.library.findFile(path, found);
    if (file === undefined) {
      const message = escapes ? `${path} is not a path inside a library` : `no library has the file ${path}`;
      throw new ProvisioningError('invalid_package', message, { position: positionOf(found?.manifest.include, index) });
    }
    const read = infra.library.folders.read(file, path);
    if (file === packagePath(path) && /^shared(\/|$)/.test(path)) for (const each of read) helpers.add(each);
    emptyFoldersOf(files).push(...emptyFoldersOf(read));
    // The built-in templates read the variables of built-in packages, so they come only with their own subfolder.
    files.push(...(file === packagePath('shared') ? read.filter(({ template }) => !template) : read));
  }
  const paths = new Set<string>();
  for (const { path } of files) {
    if (paths.has(path)) {
      const message = `two files of ${found?.name ?? 'a package'} would both be ${path}`;
      throw new ProvisioningError('invalid_package', message);
    }
    paths.add(path);
  }
  included.set(own, files);
  return files;
}

export const entryNames = ({ name, packageName }: Pick<Install, 'name' | 'packageName'>): string[] => [
  'install.sh',
  `install-${name}.sh`,
  `install-${packageName}.sh`,
];

function checkEntry(install: Install, files: PackageFile[], folder: string): void {
  const entries = files.filter(({ path }) => entryNames(install).includes(path));
  if (entries.length === 1) return;
  const message =
    entries.length === 0 ? 'has no install.sh' : `has both ${entries.map(({ path }) => path).join(' and ')}`;
  throw new ProvisioningError('invalid_package', `${folder} ${message}`, {
    position: install.locate(),
    hint: `The entry is either install.sh or install-${install.name}.sh.`,
  });
}

export const entryScripts = (install: Install, folders: Folder[]): Script[] => scriptsIn(folders, entryNames(install));

export const actionScripts = (folders: Folder[], action: string): Script[] => scriptsIn(folders, [`${action}.sh`]);

/** The script at this path. The server's own takes the place of the library's. */
export function findScript(folders: Folder[], path: string | undefined): Script | undefined {
  const scripts = path === undefined ? [] : scriptsIn(folders, [path]);
  return scripts.find(({ source }) => source === 'server') ?? scripts[0];
}

/** Each folder's script with one of the names. It is run through its interpreter, which also works on a noexec mount. */
function scriptsIn(folders: Folder[], names: string[]): Script[] {
  return folders.flatMap(({ source, files }) => {
    const file = files.find(({ path }) => names.includes(path));
    if (!file) return [];
    const start = Buffer.isBuffer(file.content) ? file.content.toString('utf8', 0, 512) : '';
    return { source, name: file.path, interpreter: interpreterOf(start) };
  });
}

export function interpreterOf(script: string): string[] {
  return /^#!(.*\S)/.exec(script)?.[1]?.trim().split(/\s+/) ?? ['sh', '-e'];
}
