import { createHash } from 'node:crypto';
import { keyOf, typeOf } from './kubernetes/object.js';
import { configurationOf, podOf, ROLLING_KINDS } from './kubernetes/pods.js';
import { toYaml } from './kubernetes/write-yaml.js';
import { merge, type Tree } from '../config/yaml/tree.js';
import type { Bundle, Resource } from './bundle.js';

const DIGEST_ANNOTATION = 'provisioning/configuration';

/** The ConfigMaps and Secrets of the bundle whose change should replace this workload's pods. */
export function configurationFor(bundle: Bundle, { identity }: Resource, object: Tree): Resource[] {
  if (!ROLLING_KINDS.includes(typeOf(identity))) return [];
  const used = configurationOf(podOf(identity, object), identity.namespace);
  return used.flatMap((each) => bundle.byIdentity.get(keyOf(each)) ?? []);
}

/**
 * Puts a digest of those objects into the pod template, so that a change to one starts a rollout. The uid of a live
 * Secret salts it, which keeps someone who may read only the workload from trying guesses against it.
 */
export function withDigest(object: Tree, sources: Tree[]): Tree {
  if (sources.length === 0) return object;
  const contents = sources.map(({ kind, metadata, data = {}, binaryData = {}, stringData = {} }) => {
    const salt = kind === 'Secret' ? ((metadata as Tree).uid ?? '') : '';
    return toYaml({ salt, data, binaryData, stringData });
  });
  const digest = createHash('sha256').update(JSON.stringify(contents)).digest('hex').slice(0, 32);
  return merge(object, { spec: { template: { metadata: { annotations: { [DIGEST_ANNOTATION]: digest } } } } });
}
