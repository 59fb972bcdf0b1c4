import type { WorkSettings } from '../../schemas/source/workflow.js';
import { Refusal, type Problems } from '../errors/problems.js';
import type { Claim } from '../graph/step.js';
import { presentServers, selectInstalls, selectsAll, selectServers, type Selectors } from '../operations/select.js';
import { isSettled } from '../load/references/deferred.js';
import type { Infra, Server } from '../settings/infra.js';
import type { Command } from './command.js';
import type { Work } from './workflow.js';

/** What an operation may lock or change: hostnames, bundles, or simply everything. */
type Footprint = string[] | 'everything';

const ONLY_LOOKS = /^(validate|plan|graph|output|versions)$| (list|show|status|ip|price|render|logs)$/;
/** Other commands may also name what has left the settings. */
const NAMES_LISTED = /^(taskserv|cluster) (install|status|run)$|^server (create|exec)$/;

export const selectorsOf = ({ servers = [], labels = {} }: WorkSettings): Selectors => ({
  servers,
  labels: Object.entries(labels).map((pair) => pair.join('=')),
});

/** Notes a name or a selector that matches nothing, before the first operation runs. */
export function checkSelection(infra: Infra, work: Work, command: Command | undefined, problems: Problems): void {
  if (work.kind !== 'script' && !(command && NAMES_LISTED.test(command.name))) return;
  try {
    selectedBy(infra, work.settings, command);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    for (const each of error.errors) problems.include(each.with({ position: work.position }));
  }
}

/** A change to one member takes the locks of its fellows, so they count too. Where in doubt, everything does. */
export function footprintOf(infra: Infra, { kind, settings }: Work, command: Command | undefined): Footprint {
  if (kind === 'local' || (command && (ONLY_LOOKS.test(command.name) || command.flags.check))) return [];
  if (command?.name.startsWith('bundle ') && !command.isPartial) return [`bundle/${command.args[0]}`];
  try {
    const servers = selectedBy(infra, settings, command);
    if (!servers) return 'everything';
    const clusters = new Set(
      servers.flatMap(({ installs }) => installs.flatMap((each) => (each.kind === 'cluster' ? each.name : []))),
    );
    const fellows = [...clusters].flatMap(
      (name) => infra.clusters.get(name)?.entries.map(({ server }) => server) ?? [],
    );
    return [...servers, ...fellows].map(({ hostname }) => hostname);
  } catch (error) {
    if (error instanceof Refusal) return 'everything';
    throw error;
  }
}

/** Undefined where that cannot be told. */
function selectedBy(infra: Infra, settings: WorkSettings, command: Command | undefined): Server[] | undefined {
  const present = presentServers({ infra });
  if (!command)
    return isSettled([settings.servers, settings.labels]) ? selectServers(present, selectorsOf(settings)) : undefined;
  const { name, args, flags, isPartial } = command;
  const [group, verb] = name.split(' ');
  if (isPartial || !['server', 'service', 'taskserv', 'cluster'].includes(group ?? '')) return undefined;
  if (['delete', 'evict', 'uninstall'].includes(verb ?? '')) return undefined;
  const hosts = group === 'server' && verb !== 'exec' ? args : [];
  const selectors = { servers: [...hosts, ...(flags.server ?? [])], labels: flags.label ?? [] };
  const servers = selectServers(present, selectors);
  if (group !== 'taskserv' && group !== 'cluster') return servers;
  const names = verb === 'run' ? args.slice(0, 1) : args;
  return selectInstalls(servers, group, names, !selectsAll(selectors)).map(({ server }) => server);
}

/** Keeps operations whose footprints overlap from running at once. */
export class Territory {
  private readonly taken = new Set<Set<string> | 'everything'>();

  claim(footprint: Footprint): Claim[] {
    if (footprint !== 'everything' && footprint.length === 0) return [];
    const own = footprint === 'everything' ? footprint : new Set(footprint);
    const overlaps = (other: typeof own): boolean =>
      footprint === 'everything' || other === 'everything' || footprint.some((each) => other.has(each));
    return [
      {
        admits: () => ![...this.taken].some(overlaps),
        take: () => this.taken.add(own),
        release: () => this.taken.delete(own),
      },
    ];
  }
}
