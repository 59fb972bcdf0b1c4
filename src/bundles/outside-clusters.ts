// Remembers, in `.provisioning/clusters/`, the clusters outside the infra that have had a bundle of the settings.
// Once their last bundle has left the settings, nothing else leads to its objects.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../base/errors/error.js';
import { outsideClustersFolder, workFolder } from '../config/settings/work-folder.js';
import { fingerprintOf } from '../config/yaml/fingerprint.js';
import type { Workspace } from '../hosts/workspace.js';
import { namespacesOf } from './bundle.js';
import { outsideSite, type BundleUse, type Site } from './use.js';

type Note = NonNullable<Site['kubeconfig']> & { format: number; cluster: string; namespaces: string[] };

export interface RememberedSite extends Site {
  /** The file to delete, to forget it. */
  note: string;
  /** Where to look, for a user who may not list the whole cluster. */
  namespaces: string[];
}

export function rememberCluster({ infra, events }: Workspace, { kubeconfig, clusterKey, bundle }: BundleUse): void {
  if (!kubeconfig || clusterKey === undefined) return;
  const note: Note = { format: 1, cluster: clusterKey, ...kubeconfig, namespaces: namespacesOf(bundle) };
  const folder = outsideClustersFolder(infra.folder);
  try {
    workFolder(infra.folder);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${fingerprintOf([clusterKey, bundle.name]).slice(0, 16)}.json`), JSON.stringify(note));
  } catch (error) {
    events.warn(`cannot note that ${clusterKey} has a bundle: ${messageOf(error)}`);
  }
}

/** The remembered clusters that are not among those `inUse`. It warns of one that its kubeconfig no longer leads to. */
export function rememberedSites({ infra, values, events }: Workspace, inUse: Site[]): RememberedSite[] {
  const folder = outsideClustersFolder(infra.folder);
  if (values.offline || infra.isRehearsal || !existsSync(folder)) return [];
  return readdirSync(folder).flatMap((name) => {
    const note = join(folder, name);
    let known = 'a cluster';
    try {
      const { format, cluster, files, context, namespaces } = JSON.parse(readFileSync(note, 'utf8')) as Note;
      if (format !== 1 || inUse.some(({ clusterKey }) => clusterKey === cluster)) return [];
      known = cluster;
      const site = outsideSite(files, context);
      if (site.clusterKey === cluster) return { ...site, namespaces, note };
      throw new Error(`${files.join(', ')} now leads to ${site.clusterKey}`);
    } catch (error) {
      events.warn(
        `${known} may still hold a bundle that has left the settings: ${messageOf(error)}. To forget it, delete ${note}`,
      );
      return [];
    }
  });
}

export const forgetCluster = ({ note }: RememberedSite): void => rmSync(note, { force: true });
