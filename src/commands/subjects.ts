import type { Infra } from '../config/settings/infra.js';
import { selectsAll, type Selectors } from '../config/settings/select.js';
import type { Context } from '../planner/context.js';
import type { OpenSubject, Subject, SubjectRequest } from '../planner/subject.js';
import type { TrafficSource } from '../hosts/traffic.js';

/** Bundles may also be left on a Kubernetes cluster of the infra after the last has left the settings. */
const mayHaveBundles = ({ settings, clusters }: Infra): boolean =>
  settings.bundles !== undefined ||
  [...clusters.values()].some((cluster) => cluster.package?.manifest.outputs?.kubeconfig);

/**
 * What an infra has besides its servers and their packages. A subject may stand on those before it, so its removals
 * come before theirs. Each is imported when it is needed.
 */
const SUBJECTS: OpenSubject[] = [
  async (context, request) => (await import('../balancers/subject.js')).balancerSubject(context, request),
  async (context, request) =>
    context.infra.zones.size > 0 ? (await import('../dns/subject.js')).dnsSubject(context, request) : undefined,
  async (context, request) =>
    mayHaveBundles(context.infra) ? (await import('../bundles/subject.js')).bundleSubject(context, request) : undefined,
];

/** The subjects that send clients to servers. They take part in every command that takes a server down. */
export async function trafficSourcesOf({ balancers, zones, isRehearsal }: Infra): Promise<TrafficSource[]> {
  const sources: TrafficSource[] = [];
  if (balancers.size > 0) sources.push((await import('../balancers/targets.js')).balancerTraffic);
  if (zones.size > 0 && !isRehearsal) sources.push((await import('../dns/traffic.js')).dnsTraffic);
  return sources;
}

export async function openSubjects(context: Context, chosen: Selectors, request: SubjectRequest): Promise<Subject[]> {
  // A command that selects servers works on those alone.
  if (!selectsAll(chosen)) return [];
  const subjects: Subject[] = [];
  for (const open of SUBJECTS) {
    const subject = await open(context, request);
    if (subject && (subject.canRehearse || !context.infra.isRehearsal)) subjects.push(subject);
  }
  return subjects;
}
