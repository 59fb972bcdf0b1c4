import picomatch from 'picomatch/posix.js';
import { Problems, refusal } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import type { Kind } from '../library/package.js';
import type { Infra, Install, Server } from './infra.js';

export interface Selectors {
  /** Hostnames or globs; any may match. */
  servers: string[];
  /** `KEY=VALUE`; all must match. */
  labels: string[];
}

export const selectsAll = ({ servers, labels }: Selectors): boolean => servers.length + labels.length === 0;

export function matcherOf(pattern: string): (name: string) => boolean {
  return /[*?[{]/.test(pattern) ? picomatch(pattern, { dot: true, nonegate: true }) : (name) => name === pattern;
}

/** Throws if a selector matches none of the candidates. */
export function selectServers(candidates: Server[], selectors: Selectors): Server[] {
  const problems = new Problems();
  const named = new Set(selectors.servers.length === 0 ? candidates : []);
  for (const pattern of selectors.servers) {
    const matches = matcherOf(pattern);
    const found = candidates.filter(({ hostname }) => matches(hostname));
    for (const server of found) named.add(server);
    const hint =
      found.length === 0
        ? suggest(
            pattern,
            candidates.map(({ hostname }) => hostname),
          )
        : undefined;
    if (found.length === 0) problems.add('no_match', `no server matches "${pattern}"`, { hint });
  }
  let selected = candidates.filter((server) => named.has(server));
  for (const label of selectors.labels) {
    const labelsOf = ({ labels }: Server): string[] => Object.entries(labels).map((pair) => pair.join('='));
    const hint = label.includes('=') ? suggest(label, selected.flatMap(labelsOf)) : 'Write it as KEY=VALUE.';
    selected = selected.filter((server) => labelsOf(server).includes(label));
    if (selected.length === 0 && problems.size === 0)
      problems.add('no_match', `no selected server has the label ${label}`, { hint });
  }
  problems.throwIfAny();
  return selected;
}

/** The entries of this kind on these servers that have one of the names, or all of them. */
function selectInstalls(servers: Server[], kind: Kind, names: string[], isNarrowed: boolean): Install[] {
  const listed = servers
    .flatMap((server) => server.installs)
    .filter((install) => install.kind === kind && !install.absent);
  const problems = new Problems();
  const matchers = names.map(matcherOf);
  for (const [index, name] of names.entries()) {
    if (listed.some((install) => matchers[index]?.(install.name))) continue;
    problems.add('no_match', `no ${isNarrowed ? 'selected ' : ''}server lists the ${kind} "${name}"`, {
      hint:
        suggest(
          name,
          listed.map((install) => install.name),
        ) ?? `Add it to a server's ${kind}s in the settings.`,
    });
  }
  if (names.length === 0 && isNarrowed && listed.length === 0)
    problems.add('no_match', `no selected server lists a ${kind}`);
  problems.throwIfAny();
  return listed.filter((install) => names.length === 0 || matchers.some((matches) => matches(install.name)));
}

export function withRequirements(installs: Install[]): Set<Install> {
  const all = new Set(installs);
  for (const install of all) for (const required of install.requires) all.add(required);
  return all;
}

export function requireExplicit(what: string, isExplicit: boolean): void {
  if (!isExplicit) throw refusal('usage', `name ${what}, or pass --all`);
}

export const presentServers = (infra: Infra): Server[] =>
  [...infra.servers.values()].filter((server) => !server.absent);

export const presentInstalls = (servers: Server[]): Install[] =>
  servers.flatMap(({ installs }) => installs).filter(({ absent }) => !absent);

/** For a command that has nothing else to check. Throws all the mistakes found so far. */
export function requireServers(infra: Infra, selectors: Selectors, problems: Problems): Server[] {
  const servers = problems.attempt(() => selectServers(presentServers(infra), selectors)) ?? [];
  problems.throwIfAny();
  return servers;
}

/** The entries of this kind that have one of the names, on the selected servers. */
export function selectEntries(infra: Infra, kind: Kind, names: string[], selectors: Selectors): Install[] {
  return selectInstalls(selectServers(presentServers(infra), selectors), kind, names, !selectsAll(selectors));
}

/** These servers, and the other members of their clusters. A change to one member takes the locks of all. */
export function withFellows(infra: Infra, servers: Server[]): Server[] {
  const entries = servers.flatMap(({ installs }) => installs.filter(({ kind }) => kind === 'cluster'));
  const clusters = [...new Set(entries.map(({ name }) => name))].flatMap((name) => infra.clusters.get(name) ?? []);
  return [...new Set([...servers, ...clusters.flatMap((cluster) => cluster.entries.map(({ server }) => server))])];
}
