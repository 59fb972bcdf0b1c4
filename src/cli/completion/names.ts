import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Problems } from '../../base/errors/problems.js';
import { Library } from '../../config/library/library.js';
import type { Kind } from '../../config/library/package.js';
import { yamlNamesBelow } from '../../config/yaml/file.js';
import { builtInProviders } from '../../providers/registry.js';
import type { Infra, Install } from '../../config/settings/infra.js';
import { loadInfra } from '../../config/settings/load.js';
import { findSettings } from '../../config/settings/locate.js';
import { classNames } from '../../config/topologies/class.js';
import { actionsAmong } from '../../packages/action.js';

const installsOf = (infra: Infra | undefined, kind?: Kind): Install[] =>
  [...(infra?.installs.values() ?? [])].filter((install) => kind === undefined || install.kind === kind);

const libraryOf = (infra: Infra | undefined): Library => infra?.library ?? new Library(undefined, []);

const NAMES = {
  server: (infra) => [...(infra?.servers.keys() ?? [])],
  label: (infra) =>
    [...(infra?.servers.values() ?? [])].flatMap(({ labels }) => Object.entries(labels).map((pair) => pair.join('='))),
  provider: (infra) => [...builtInProviders, ...Object.keys(infra?.settings.providers ?? {})],
  install: (infra) => installsOf(infra).map(({ name }) => name),
  taskserv: (infra) => installsOf(infra, 'taskserv').map(({ name }) => name),
  cluster: (infra) => installsOf(infra, 'cluster').map(({ name }) => name),
  'library taskserv': (infra) => libraryOf(infra).names('taskserv'),
  'library cluster': (infra) => libraryOf(infra).names('cluster'),
  service: (infra) => installsOf(infra).flatMap((install) => Object.keys(install.package?.manifest.services ?? {})),
  class: (infra) => classNames(libraryOf(infra)),
  bundle: (infra) => yamlNamesBelow(infra?.searchFolders ?? ['.'], 'bundles'),
  workflow: (infra) => yamlNamesBelow(infra?.searchFolders ?? ['.'], 'workflows'),
  topology: (infra) => Object.keys(infra?.settings.topologies ?? {}),
  pool: (infra) => [...(infra?.topologies?.pools.values() ?? [])].map(({ name }) => name),
  action: (infra, args) => {
    const member = installsOf(infra).find(({ name, absent }) => name === args[0] && !absent);
    const files = member?.package ? readdirSync(join(member.package.folder, member.profile)) : [];
    const paths = files.map((file) => ({ path: file.replace(/\.j2$/, '') }));
    return actionsAmong(paths, member?.package?.manifest);
  },
} satisfies Record<string, (infra: Infra | undefined, args: string[]) => string[]>;

export const isNameKind = (word: string): word is keyof typeof NAMES => Object.hasOwn(NAMES, word);

const asTheShellWould = (path: string): string =>
  path
    .replace(/^~(?=\/|$)/, '$HOME')
    .replace(/\$\{?(\w+)\}?/g, (_, name: string) => process.env[name] ?? '')
    .replace(/["']/g, '');

/** From the infra's files alone. Mistakes in them are for another command to report. */
export async function namesOf(kind: keyof typeof NAMES, typed: { args: string[]; infra?: string }): Promise<string[]> {
  try {
    const file = findSettings(typed.infra && asTheShellWould(typed.infra));
    // Pressing Tab in somebody's folder must not run their code.
    const infra = file === undefined ? undefined : await loadInfra(file, new Problems(), { builtInOnly: true });
    return NAMES[kind](infra, typed.args);
  } catch {
    return [];
  }
}
