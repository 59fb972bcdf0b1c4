import { createHash, createHmac } from 'node:crypto';
import { canonicalJson } from '../load/tree.js';
import { isSettled } from '../load/references/deferred.js';
import type { InstallRecord, Parts } from '../runner/record.js';
import { list } from '../text/words.js';
import type { Folder } from './halves.js';
import type { Rendering } from './renderer.js';

export type Identity = Pick<InstallRecord, 'digest' | 'salt' | 'parts' | 'version' | 'profile' | 'role' | 'halves'>;

/** The salt never leaves the server's record, so that no secret can be guessed from a digest. */
export function identify(rendering: Rendering, salt: string): Identity {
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
  folders.flatMap(({ source, files }) =>
    files.map(({ path, executable, hash }): [string, boolean, string] => [`${source}/${path}`, executable, hash]),
  );

export const fingerprintOf = (value: unknown): string =>
  createHash('sha256').update(canonicalJson(value)).digest('hex');

export function changedKeys(before: Record<string, string>, now: Record<string, string>): string[] {
  return Object.keys({ ...before, ...now }).filter((key) => before[key] !== now[key]);
}

/** Why an install differs from its record, as far as is known. Empty if nothing known differs. */
export function differences(record: InstallRecord, now: Identity, rendering: Rendering): string[] {
  const transition = (what: string, from: string | null, to: string | null): string[] =>
    from === to ? [] : [`${what} ${from ?? 'none'} → ${to ?? 'none'}`];
  const vars = changedKeys(record.parts.vars, now.parts.vars).filter((name) => isSettled(rendering.vars[name]));
  const files = changedKeys(record.parts.files, now.parts.files)
    .filter((path) => !rendering.unknownFiles.has(path) || !(path in record.parts.files))
    .filter((path) => [record, now].every(({ halves }) => halves.some((half) => path.startsWith(`${half}/`))))
    .map((path) => (now.halves.length > 1 ? path : path.slice(path.indexOf('/') + 1)));
  return [
    ...transition('version', record.version, now.version),
    ...transition('profile', record.profile, now.profile),
    ...transition('role', record.role, now.role),
    ...transition('folders', record.halves.join('+'), now.halves.join('+')),
    ...(vars.length > 0 ? [`${vars.length === 1 ? 'variable' : 'variables'} ${list(vars)} changed`] : []),
    ...(files.length > 0 ? [`${list(files)} changed`] : []),
    ...(rendering.addresses.known && record.parts.addresses !== now.parts.addresses ? ['its address changed'] : []),
  ];
}
