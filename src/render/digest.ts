import { createHmac } from 'node:crypto';
import { isResolved } from '../config/references/deferred.js';
import type { Install } from '../config/settings/infra.js';
import { canonicalJson, mapChildren, type Tree } from '../config/yaml/tree.js';
import type { InstallRecord, Parts } from '../remote/runner/record.js';
import { filesIn, isBuiltInHelper, type Folder } from './folders.js';
import type { RenderedInstall } from './renderer.js';

export type InstallDigest = Pick<
  InstallRecord,
  'digest' | 'salt' | 'parts' | 'version' | 'profile' | 'role' | 'halves'
>;

/** Hashes an install and its parts. The salt stays in the server's record, so no secret can be guessed from them. */
export function identify(rendering: RenderedInstall, salt: string): InstallDigest {
  const { install, folders, sources, addresses } = rendering;
  const vars = withUploadHashes(rendering);
  const hash = (value: unknown): string => saltedHash(salt, value);
  const unrendered = listing(install, sources);
  const files = listing(install, folders).map(([path, ...content]) => [path, hash(content)] as const);
  const hasLabels = Object.keys(install.server.labels).length > 0;
  const parts: Parts = {
    files: { ...rendering.scraps, ...Object.fromEntries(files) },
    vars: Object.fromEntries(Object.entries(vars).map(([name, value]) => [name, hash(value)])),
    addresses: hash([addresses.pub, addresses.priv]),
    source: hash([unrendered, install.server.labels]),
    unlabelledSource: hasLabels ? hash([unrendered, {}]) : undefined,
    keepsOrder: rendering.isSorted || rendering.scraps ? undefined : true,
  };
  const labels = {
    version: install.package?.manifest.version ?? null,
    profile: install.profile,
    role: install.role,
    halves: folders.map(({ source }) => source),
  };
  // The server has this part of the manifest as a file, so a change to it must reach the server too.
  const backup = install.package?.manifest.backup;
  if (backup) parts.files[`${labels.halves[0]}/(how it is backed up)`] = hash(backup);
  return { ...labels, salt, parts, digest: hash([labels, parts.files, parts.vars, parts.addresses]) };
}

/** Stands for an install's files before rendering, and its variables. Members that are alike have the same. */
export function releaseHash(rendering: RenderedInstall, salt: string): string {
  const vars = mapChildren(withUploadHashes(rendering), (value) => (isResolved(value) ? value : null));
  return saltedHash(salt, [listing(rendering.install, rendering.sources), vars]);
}

/** The variables, with each upload's content in place of its path, which may differ between checkouts. */
export function withUploadHashes({ vars, uploads }: RenderedInstall): Tree {
  if (uploads.size === 0) return vars;
  return mapChildren(vars, (value, name) => uploads.get(String(name))?.hash ?? value) as Tree;
}

/** Stands for the library's files of an install. It is the same on every server. */
export function libraryHash({ install, sources }: RenderedInstall): string {
  return saltedHash(
    '',
    listing(
      install,
      sources.filter(({ source }) => source === 'library'),
    ),
  );
}

export const saltedHash = (salt: string, value: unknown): string =>
  createHmac('sha256', salt).update(canonicalJson(value)).digest('base64url').slice(0, 22);

/** The hashes that the first release's helpers had. Its records have them in their digests. */
const RELEASED_HELPERS: Record<string, string> = {
  'shared/block.sh': 'mG/BGM8fpSLhHGQcFfAa1Hw12xGum/zjVa6b3Rgfuh0=',
  'shared/debian.sh': 't2EIdWN+JwLY130+fRrmzGLB8z3QrWCioDD1mEW5pTY=',
  'shared/download.sh': '+cyPeY8blYHN6/rDqTLbIytLSBcx9V5SmXiy2p54g2U=',
  'shared/haproxy.sh': 'B6pvTy6pCYCdBrQnZ3h/3C5sscyaUA4ZM809UBW0qG0=',
  'shared/listen.sh': 'm8JvnWSsT6tgmSM4CQhKB7cnAAXGifVMdR8ts7uyHGA=',
  'shared/login.sh': 'zj9OolYeQHhMrhQmaH0AyjBfkCJ14JgAkvSrLO1kQFA=',
  'shared/proxy.sh': 'NhO9Cj92e1OA2JHBypxLyr28PlA4uny/eiCcJhSWMUw=',
  'shared/retry.sh': '3mdQ4KpvRV/HsJx0zrV3tmrt5i+OyOF3+cNET7Fv5Cs=',
};

/**
 * The files that count. Declared actions do not. Nor do changes to the built-in helpers in a user's package, so that a
 * new version of the tool does not run it again.
 */
function listing({ package: found }: Install, folders: Folder[]): [string, boolean, string][] {
  const actions = Object.values(found?.manifest.actions ?? {}).map(({ script }) => script);
  const isUsers = found?.library !== 'built-in';
  const listed: [string, boolean, string][] = [];
  for (const { path, file } of filesIn(folders)) {
    const hash = isUsers && isBuiltInHelper(file) ? RELEASED_HELPERS[file.path] : file.hash;
    if (hash !== undefined && !actions.includes(file.path)) listed.push([path, file.executable, hash]);
  }
  return listed;
}

export function changedKeys(before: Record<string, string>, now: Record<string, string>): string[] {
  return Object.keys({ ...before, ...now }).filter((key) => before[key] !== now[key]);
}
