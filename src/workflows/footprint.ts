// What each operation may lock or change. Operations that overlap in that do not run at once.
import type { WorkSettings } from '../../schemas/source/workflow.js';
import { selectorsOf } from '../commands/call.js';
import { Refusal, type Problems } from '../base/errors/problems.js';
import type { Claim } from '../engine/graph/step.js';
import { isResolved } from '../config/references/deferred.js';
import type { Infra, Server } from '../config/settings/infra.js';
import { presentServers, selectEntries, selectServers, withPeers, type Selectors } from '../config/settings/select.js';
import type { NestedCommand } from './command.js';
import type { Work } from './workflow.js';

/** Hostnames and bundles, or simply everything. */
export type Footprint = string[] | 'everything';

export function scriptSelectors({ servers = [], labels = {} }: WorkSettings): Selectors {
  return { servers, labels: Object.entries(labels).map((pair) => pair.join('=')) };
}

/** Notes a name or a selector that matches nothing, before the first operation runs. */
export function checkSelection(infra: Infra, work: Work, command: NestedCommand | undefined, problems: Problems): void {
  const mustBeListed =
    work.kind === 'script' || command?.spec.touches === 'listed' || command?.spec.names === 'cluster';
  if (!mustBeListed) return;
  try {
    selectedBy(infra, work.settings, command);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    for (const each of error.errors) problems.include(each.with({ position: work.position }));
  }
}

/** Includes the other members of a server's clusters, since a change locks them too. If in doubt, it is everything. */
export function footprintOf(infra: Infra, { kind, settings }: Work, command: NestedCommand | undefined): Footprint {
  const touches = command?.spec.touches;
  if (kind === 'local' || (command && !touches) || command?.flags.check) return [];
  if (touches === 'everything' || command?.isPartial) return 'everything';
  if (touches === 'bundle') return [`bundle/${command?.args[0]}`];
  try {
    const servers = selectedBy(infra, settings, command);
    return servers ? withPeers(infra, servers).map(({ hostname }) => hostname) : 'everything';
  } catch (error) {
    if (error instanceof Refusal) return 'everything';
    throw error;
  }
}

/** Undefined while a selector is not known yet. */
function selectedBy(infra: Infra, settings: WorkSettings, command: NestedCommand | undefined): Server[] | undefined {
  if (!command) {
    if (!isResolved([settings.servers, settings.labels])) return undefined;
    return selectServers(presentServers(infra), scriptSelectors(settings));
  }
  if (command.isPartial) return undefined;
  const { args, spec } = command;
  const serversWith = (kind: 'taskserv' | 'cluster', names: string[]): Server[] =>
    selectEntries(infra, kind, names, selectorsOf(command)).map(({ server }) => server);
  if (spec.names === 'action')
    return serversWith(spec.usage.startsWith('taskserv') ? 'taskserv' : 'cluster', args.slice(0, 1));
  if (spec.names === 'taskserv' || spec.names === 'cluster') return serversWith(spec.names, args);
  return selectServers(presentServers(infra), selectorsOf(command));
}

/** The claim, if one is needed, that admits an operation once its footprint overlaps none of those in `running`. */
export function footprintClaims(own: Footprint, running: Set<Footprint>): Claim[] {
  if (own !== 'everything' && own.length === 0) return [];
  const names = new Set(own === 'everything' ? [] : own);
  const overlaps = (other: Footprint): boolean =>
    own === 'everything' || other === 'everything' || other.some((name) => names.has(name));
  return [
    { admits: () => ![...running].some(overlaps), take: () => running.add(own), release: () => running.delete(own) },
  ];
}
