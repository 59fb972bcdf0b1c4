import { reachableFrom } from '../../graph/order.js';
import type { Step } from '../../graph/step.js';
import type { Infra, Install, Server } from '../../settings/infra.js';
import type { ClusterView } from '../cluster-view.js';
import { templatesListServers } from '../dependencies.js';
import { followsFromReplacement, type Change } from '../install-change.js';
import { isInService, type Run } from '../run.js';
import { departuresOf } from './departures.js';
import { isFirstRole } from './leader.js';

/** The taskservs that make other servers known to this one, as a firewall or /etc/hosts does. */
export const introductionsOn = (infra: Infra, server: Server): Install[] =>
  server.installs.filter((each) => each.kind === 'taskserv' && !each.absent && templatesListServers(infra, each));

/** Tells a running cluster's rollout which newcomers its updates wait for, and which steps the newcomers wait for. */
export function expectNewcomers(run: Run, view: ClusterView, steps: Step[]): void {
  const { members } = view.cluster;
  const isNew = ({ server }: Install): boolean => !view.isMember(server) || server === run.replacing?.server;
  const isAtHand = ({ server }: Install): boolean => !server.maintenance && !view.unreached.has(server);
  const newcomers = members.filter((member) => run.installs.has(member) && isNew(member) && isAtHand(member));
  if (newcomers.length === 0) return;

  const introductions = members
    .filter((member) => isFirstRole(view, member) && !isNew(member) && isAtHand(member))
    .flatMap(({ server }) => (isInService(run, server) ? introductionsOn(run.infra, server) : []))
    .flatMap((install) => (run.installs.has(install) ? install.id : []));
  for (const id of introductions) view.rollout.introductions.add(id);

  const edges = new Map(
    steps.map(({ id, needs = [], after = [], follows }) => [id, [...needs, ...after, ...(follows ? [follows] : [])]]),
  );
  for (const { id, server } of newcomers.filter((member) => isFirstRole(view, member))) {
    // A cluster that only grows can spare a member for what the newcomer needs. One that fills a gap cannot.
    const fillsGap = view.rosterEntry(server.hostname) !== undefined || departuresOf(run, view).length > 0;
    const earlier = (step: string): string[] => [...(edges.get(step) ?? []), ...(step === id ? introductions : [])];
    view.rollout.awaited.set(server.hostname, fillsGap ? new Set() : reachableFrom(id, earlier));
  }
}

/** The servers that are on their way in, and that this change does no more than introduce. It must not wait for them. */
export function introducedBy(run: Run, change: Change, views: ClusterView[]): string[] {
  const { install } = change.rendering;
  const arriving = [
    ...views.flatMap(({ rollout }) => [...rollout.awaited.keys()]),
    ...(run.replacing ? [run.replacing.server.hostname] : []),
  ];
  if (arriving.length === 0 || !introductionsOn(run.infra, install.server).includes(install)) return [];
  return arriving.filter((hostname) => followsFromReplacement(change, hostname));
}
