// Turns `library_paths` into folders.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { GitLibrary, Settings } from '../../../schemas/source/settings.js';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { resolvePath } from '../../base/text/path.js';
import { entriesOf, positionOf } from '../yaml/tree.js';
import { isFolder } from './folder.js';
import { checkoutOf, Repository } from './git.js';
import type { Root } from './library.js';
import { LOCK_FILE, readLock } from './lock.js';

export interface NamedLibrary extends Required<GitLibrary> {
  position: Position | undefined;
}

export function gitLibrariesOf({ library_paths: paths = [] }: Settings): NamedLibrary[] {
  return paths.flatMap((entry, index) => (typeof entry === 'string' ? [] : named(entry, positionOf(paths, index))));
}

function named({ git, ref = 'HEAD', path = '.' }: GitLibrary, position: Position | undefined): NamedLibrary {
  if (!/^(https?:\/\/|\w+:\/\/[^/@]*:)[^/]*@/i.test(git)) return { git, ref, path, position };
  // The line is not shown, since it holds the login.
  throw new ProvisioningError('invalid_value', `a login in a library's URL would be written to ${LOCK_FILE}`, {
    position: position && { ...position, text: '' },
    hint: "Use SSH, or one of git's credential helpers.",
  });
}

/** With `mayFetch`, a pinned commit that is not in the cache is fetched. */
export async function libraryRoots(
  settings: Settings,
  infraFolder: string,
  mayFetch: boolean,
  problems: Problems,
): Promise<Root[]> {
  const roots: Root[] = [];
  for (const [index, entry] of entriesOf(settings.library_paths) as [number, string | GitLibrary][]) {
    const position = positionOf(settings.library_paths, index);
    const root =
      typeof entry === 'string'
        ? { folder: resolvePath(infraFolder, entry), label: entry }
        : await pinnedRoot(named(entry, position), infraFolder, mayFetch);
    if (!isFolder(root.folder))
      problems.add('unreadable_file', `the library ${root.label} is not a folder`, { position });
    roots.push(root);
  }
  return roots;
}

async function pinnedRoot(
  { git, ref, path, position }: NamedLibrary,
  infraFolder: string,
  mayFetch: boolean,
): Promise<Root> {
  const pin = readLock(infraFolder).libraries.find((each) => each.git === git && each.ref === ref);
  if (!pin) {
    const hint = 'Run "provisioning library update", and commit that file.';
    throw new ProvisioningError('not_pinned', `${LOCK_FILE} does not pin ${ref} of ${git}`, { position, hint });
  }
  if (mayFetch && !existsSync(checkoutOf(pin.commit)))
    await new Repository(git, infraFolder, position).checkOut(pin.commit);
  const label = `${git}@${pin.commit.slice(0, 7)}${path === '.' ? '' : `/${path}`}`;
  return { folder: join(checkoutOf(pin.commit), path), label };
}
