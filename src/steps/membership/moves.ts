// A server that holds one cluster's data loses it by joining another, so that takes a flag and a confirmation.
import { ProvisioningError } from '../../errors/error.js';
import type { Step } from '../../graph/step.js';
import type { Server } from '../../settings/infra.js';
import { list } from '../../text/words.js';
import type { ClusterView } from '../cluster-view.js';
import type { Run } from '../run.js';
import { UNCHANGED } from '../trivial.js';
import { forcedFounder } from './bootstrap.js';
import { mayHoldData } from './identity.js';

/** One hidden step for each server that the flags move to another cluster, so that the operator is asked about it. */
export function moveSteps(run: Run, view: ClusterView): Step[] {
  const founder = forcedFounder(run, view)?.server;
  const outsiders = view.outsiders();
  return view.cluster.members.flatMap((member) => {
    const { server } = member;
    const stored = view.storedOn(server);
    // A founder whose own start is being resumed stays where it is.
    const isResumed =
      server === founder && stored?.record.bootstrap && !stored.record.installed && stored.record.state !== 'done';
    const leaves = founder ? stored && mayHoldData(stored) && !isResumed : outsiders.includes(server);
    if (!leaves || !run.installs.has(member) || !view.mayMove(server)) return [];
    view.confirmedMoves.add(server);
    const target = founder ? `a new one on ${founder.hostname}` : 'the one that the others belong to';
    const text = `move ${server.hostname} out of its cluster ${view.cluster.name}, into ${target}`;
    return { id: `move/${member.id}`, loss: { text, isData: true }, run: () => UNCHANGED };
  });
}

/** Refuses work on a cluster while a server belongs to another one of that name, unless it is to be moved. */
export function requireOneCluster(view: ClusterView, server: Server): void {
  const outsiders = view.outsiders();
  const isUnconfirmed = outsiders.includes(server) && !view.confirmedMoves.has(server);
  if (isUnconfirmed || outsiders.some((outsider) => !view.mayMove(outsider))) throw splitError(view);
}

export function splitError(view: ClusterView): ProvisioningError {
  const groups = view.liveInstances().map(({ holders }) => holders.map(({ entry }) => entry.hostname).sort());
  const places = groups.map((hostnames) => `one on ${list(hostnames, 3)}`).join('; ');
  const flags = view.outsiders().map(({ hostname }) => `--rejoin ${hostname}`);
  return new ProvisioningError('cluster_split', `there are several clusters ${view.cluster.name}: ${places}`, {
    hint: `Decide which one to keep, and name the servers that are to give up their data and join it, such as ${flags.join(' ')}.`,
  });
}
