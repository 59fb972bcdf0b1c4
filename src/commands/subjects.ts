import { existsSync } from 'node:fs';
import { outsideClustersFolder } from '../config/settings/work-folder.js';
import type { Infra } from '../config/settings/infra.js';
import { selectsAll, type Selectors } from '../config/settings/select.js';
import type { Context } from '../planner/context.js';
import type { OpenSubject, Subject, SubjectRequest } from '../planner/subject.js';
import type { TrafficSource } from '../hosts/traffic.js';
import { balancerSubject } from '../balancers/subject.js';
import { balancerTraffic } from '../balancers/targets.js';

/** Bundles may also be left on a Kubernetes cluster after the last has left the settings. */
const mayHaveBundles = ({ settings, clusters, folder }: Infra): boolean =>
  settings.bundles !== undefined ||
  existsSync(outsideClustersFolder(folder)) ||
  [...clusters.values()].some((cluster) => cluster.package?.manifest.outputs?.kubeconfig);

/**
 * What an infra has besides its servers and their packages. A subject may stand on those before it, so its removals
 * come before theirs. The larger ones are imported when they are needed.
 */
const SUBJECTS: OpenSubject[] = [
  balancerSubject,
  async (context, request) =>
    context.infra.zones.size > 0 ? (await import('../dns/subject.js')).dnsSubject(context, request) : undefined,
  async (context, request) =>
    mayHaveBundles(context.infra) ? (await import('../bundles/subject.js')).bundleSubject(context, request) : undefined,
];

/** The subjects that send clients to servers. They take part in every command that takes a server down. */
export async function trafficSourcesOf({ zones, isRehearsal }: Infra): Promise<TrafficSource[]> {
  if (zones.size === 0 || isRehearsal) return [balancerTraffic];
  return [balancerTraffic, (await import('../dns/traffic.js')).dnsTraffic];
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
