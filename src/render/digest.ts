import { createHmac } from 'node:crypto';
import { canonicalJson } from '../config/yaml/tree.js';
import type { InstallRecord, Parts } from '../remote/runner/record.js';
import { filesIn, type Folder } from './folders.js';
import type { RenderedInstall } from './renderer.js';

export type InstallDigest = Pick<
  InstallRecord,
  'digest' | 'salt' | 'parts' | 'version' | 'profile' | 'role' | 'halves'
>;

/** Hashes an install and its parts. The salt stays in the server's record, so no secret can be guessed from them. */
export function identify(rendering: RenderedInstall, salt: string): InstallDigest {
  const { install, folders, sources, vars, addresses } = rendering;
  const hash = (value: unknown): string =>
    createHmac('sha256', salt).update(canonicalJson(value)).digest('base64url').slice(0, 22);
  const parts: Parts = {
    files: Object.fromEntries(listing(folders).map(([path, ...content]) => [path, hash(content)])),
    vars: Object.fromEntries(Object.entries(vars).map(([name, value]) => [name, hash(value)])),
    addresses: hash([addresses.pub, addresses.priv]),
    source: hash([listing(sources), install.server.labels]),
  };
  const labels = {
    version: install.package?.manifest.version ?? null,
    profile: install.profile,
    role: install.role,
    halves: folders.map(({ source }) => source),
  };
  return { ...labels, salt, parts, digest: hash([labels, parts.files, parts.vars, parts.addresses]) };
}

const listing = (folders: Folder[]): [string, boolean, string][] =>
  filesIn(folders).map(({ path, file }) => [path, file.executable, file.hash]);

export function changedKeys(before: Record<string, string>, now: Record<string, string>): string[] {
  return Object.keys({ ...before, ...now }).filter((key) => before[key] !== now[key]);
}
