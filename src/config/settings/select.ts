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
  if (!/[*?[{]/.test(pattern)) return (name) => name === pattern;
  const matches = picomatch(pattern, { dot: true, nonegate: true });
  // Pass on the name alone. Given a second argument, as by `some` or `filter`, picomatch returns an object.
  return (name) => matches(name);
}

/** With no patterns, every name matches. */
export function matcherOfAny(patterns: string[]): (name: string) => boolean {
  const matchers = patterns.map(matcherOf);
  return (name) => matchers.length === 0 || matchers.some((matches) => matches(name));
}

/** Throws if a selector matches none of the candidates. */
export function selectServers(candidates: Server[], selectors: Selectors): Server[] {
  const problems = new Problems();
  const named = new Set(selectors.servers.length === 0 ? candidates : []);
  for (const pattern of selectors.servers) {
    const matches = matcherOf(pattern);
    const found = candidates.filter(({ hostname }) => matches(hostname));
    for (const server of found) named.add(server);
    if (found.length > 0) continue;
    const hostnames = candidates.map(({ hostname }) => hostname);
    problems.add('no_match', `no server matches "${pattern}"`, { hint: suggest(pattern, hostnames) });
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

export function withRequirements(installs: Install[]): Set<Install> {
  const all = new Set(installs);
  for (const install of all) for (const required of install.requires) all.add(required);
  return all;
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

/** The entries of this kind on the selected servers that have one of the names. Without names, all of them. */
export function selectEntries(infra: Infra, kind: Kind, names: string[], selectors: Selectors): Install[] {
  const servers = selectServers(presentServers(infra), selectors);
  const listed = presentInstalls(servers).filter((install) => install.kind === kind);
  const isNarrowed = !selectsAll(selectors);
  if (names.length === 0 && isNarrowed && listed.length === 0)
    throw refusal('no_match', `no selected server lists a ${kind}`);
  const problems = new Problems();
  const listedNames = listed.map((install) => install.name);
  for (const name of names) {
    if (listedNames.some(matcherOf(name))) continue;
    let hint = suggest(name, listedNames) ?? `Add it to a server's ${kind}s in the settings.`;
    const other = presentInstalls(servers).find((install) => install.name === name);
    if (other) hint = `It is a ${other.kind}: write "provisioning ${other.kind}" in place of "provisioning ${kind}".`;
    problems.add('no_match', `no ${isNarrowed ? 'selected ' : ''}server lists the ${kind} "${name}"`, { hint });
  }
  problems.throwIfAny();
  const isNamed = matcherOfAny(names);
  return listed.filter(({ name }) => isNamed(name));
}

/** These servers, and the other members of their clusters. A change to one member takes the locks of all. */
export function withPeers(infra: Infra, servers: Server[]): Server[] {
  const entries = servers.flatMap(({ installs }) =>
    installs.filter(({ kind, standsAlone }) => kind === 'cluster' && !standsAlone),
  );
  const clusters = [...new Set(entries.map(({ name }) => name))].flatMap((name) => infra.clusters.get(name) ?? []);
  return [...new Set([...servers, ...clusters.flatMap((cluster) => cluster.entries.map(({ server }) => server))])];
}
