// The hook prefetch. While one member starts a cluster, the others fetch what their installs will need.
import { toProvisioningError } from '../base/errors/error.js';
import type { Install } from '../config/settings/infra.js';
import { workUnit } from '../engine/simple-units.js';
import type { Io, Links, Unit } from '../engine/unit.js';
import { runAction } from '../packages/action.js';
import { earlierRolesId } from '../packages/dependencies.js';
import { findScript } from '../render/folders.js';
import type { ClusterState } from './cluster-state.js';

/** Reached once nothing can refuse the start of this cluster any more. */
export const startMilestone = (cluster: string): string => `start/${cluster}`;

export const isPrefetch = ({ info }: Links): boolean => info?.kind === 'prefetch';

/** The units that run the hook for the members among `units`, which are made to wait for them. */
export function prefetchUnits(state: ClusterState, founder: Install, units: Unit[]): Unit[] {
  const path = founder.package?.manifest.hooks?.prefetch;
  if (path === undefined) return [];
  const unitsById = new Map(units.map((unit) => [unit.id, unit]));
  const founding = unitsById.get(founder.id);
  if (!founding) return [];
  const start = startMilestone(founder.name);
  founding.milestones = [start];

  return state.cluster.members.flatMap((member) => {
    const { name, server } = member;
    const joining = unitsById.get(member.id);
    // A package that is to go from the server may be in the way, and only the install waits for its removal.
    if (!joining || member === founder || server.maintenance || server.installs.some(({ absent }) => absent)) return [];
    // It waits for all that the install waits for, except for the other members.
    const needs = (joining.needs ?? []).filter((id) => id !== founder.id && id !== earlierRolesId(member));
    const links: Links = {
      id: `prefetch/${name}/${server.hostname}`,
      info: { kind: 'prefetch', name, server: server.hostname, quiet: true },
      needs: [start, ...needs],
      after: joining.after,
      follows: joining.follows,
    };
    joining.after = [...(joining.after ?? []), links.id];
    return workUnit(links, (io) => prefetch(state, member, path, io));
  });
}

async function prefetch(state: ClusterState, member: Install, path: string, io: Io): Promise<void> {
  await io.caughtUp();
  // The milestone also passes with a founder that was skipped. Once the founder is done, the install can begin.
  if (!state.isStarting) return;
  // A server that has a record of the cluster may be running some of it.
  if (state.storedOn(member.server)) return;
  const rendering = await state.packages.renderAhead(member, undefined);
  const script = rendering && findScript(rendering.folders, path);
  if (!script) return;
  try {
    await runAction(state.workspace, rendering, script, io, { retries: 0 });
  } catch (error) {
    if (io.signal.aborted) throw error;
    // The install goes ahead, since it fetches what is missing.
    state.workspace.events.warn(`${io.id}: ${toProvisioningError(error).message}`);
  }
}
