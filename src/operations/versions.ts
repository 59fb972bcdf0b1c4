import compare from 'semver/functions/compare.js';
import satisfies from 'semver/functions/satisfies.js';
import valid from 'semver/functions/valid.js';
import type { ProvisioningError } from '../errors/error.js';
import { refusal, Refusal, type Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import type { Kind } from '../library/package.js';
import { parseOutputs } from '../runner/outputs.js';
import { installPlace } from '../runner/place.js';
import { finishedVersionOf, type Stored } from '../runner/record.js';
import type { Install, Server } from '../settings/infra.js';
import { maskOutputs } from '../steps/outputs.js';
import { isInService, type Run } from '../steps/run.js';
import { packagesOn } from './removals.js';
import { matcherOf, presentServers, selectServers, type Selectors } from './select.js';

export interface VersionItem {
  server: string;
  kind: Kind;
  name: string;
  installed: string | null;
  /** The range in the settings, or else the library's version. */
  wanted: string | null;
  library: string | null;
  software: string | null;
  status: 'current' | 'outdated' | 'ahead' | 'unsatisfied' | 'missing' | 'unfinished' | 'unwanted' | 'unknown';
}

export interface Versions {
  items: VersionItem[];
  /** By hostname. */
  unreached: Map<string, ProvisioningError>;
}

export const hasDrifted = ({ status }: VersionItem): boolean => status !== 'current' && status !== 'unknown';

/** What the records say is installed, beside what the settings and the library say should be. */
export async function readVersions(
  run: Run,
  names: string[],
  selectors: Selectors,
  problems: Problems,
): Promise<Versions> {
  const servers = problems.attempt(() => selectServers(presentServers(run), selectors)) ?? [];
  refuseAllButMismatches(problems);
  await run.fleet.observe(servers);
  const unreached = new Map<string, ProvisioningError>();
  const itemsOf = async (server: Server): Promise<VersionItem[]> => {
    const host = run.hosts.of(server);
    const failure = isInService(run, server) ? await host.reach() : undefined;
    if (failure) unreached.set(server.hostname, failure);
    const wanted = server.installs.filter(({ absent }) => !absent);
    const others = host.records
      ? packagesOn(run, server, undefined).filter(({ install }) => !install || install.absent)
      : [];
    const isKnown = !failure && !server.maintenance;
    return [...wanted.map((install) => ({ ...install, install })), ...others].map(({ kind, name, install }) => {
      const stored = host.records?.get(installPlace({ kind, name }));
      const listed = install?.absent ? undefined : install;
      const library = install?.package?.manifest.version ?? null;
      if (stored) maskOutputs(run, stored, install);
      const software = stored && parseOutputs(stored.outputs).values.get('software_version');
      return {
        server: server.hostname,
        kind,
        name,
        installed: stored ? finishedVersionOf(stored.record) : null,
        wanted: listed ? (listed.entry.version ?? library) : null,
        library,
        software: software ? run.events.masker.text(software) : null,
        status: isKnown ? statusOf(listed, stored) : 'unknown',
      };
    });
  };
  const all = (await Promise.all(servers.map(itemsOf))).flat();
  const stray = names.find((name) => !all.some((item) => matcherOf(name)(item.name)));
  if (stray !== undefined) {
    const known = all.map(({ name }) => name);
    throw refusal('no_match', `no selected server has a package "${stray}"`, { hint: suggest(stray, known) });
  }
  const matchers = names.map(matcherOf);
  return { items: all.filter(({ name }) => names.length === 0 || matchers.some((is) => is(name))), unreached };
}

/** A library that has moved out of the wanted range stops other commands. Here it is what the operator came to see. */
function refuseAllButMismatches(problems: Problems): void {
  try {
    problems.throwIfAny();
  } catch (error) {
    if (!(error instanceof Refusal) || error.errors.some(({ code }) => code !== 'version_mismatch')) throw error;
  }
}

function statusOf(install: Install | undefined, stored: Stored | undefined): VersionItem['status'] {
  if (!install) return 'unwanted';
  if (!stored) return 'missing';
  if (stored.record.state !== 'done' || stored.record.removing) return 'unfinished';
  const [installed, library] = [stored.record.version, install.package?.manifest.version ?? null];
  const range = install.entry.version;
  if (range !== undefined && !satisfies(library ?? '', range)) return 'unsatisfied';
  if (installed === library) return 'current';
  return valid(installed) && valid(library) && compare(installed ?? '', library ?? '') > 0 ? 'ahead' : 'outdated';
}
