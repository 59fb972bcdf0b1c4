// The Secret in which a chart's progress and its random values are kept. It lies in the cluster, beside its objects.
import { parseJson } from '../../base/text/json.js';
import type { Tree } from '../../config/yaml/tree.js';
import { textAt, treeAt, type ObjectRef } from '../kubernetes/object.js';

const PREFIX = 'provisioning-chart.';

/** The annotation `provisioning/format` gives its version, as for all marks. */
export interface ChartRecord {
  /** The revision whose hooks have all run. Missing until the first install is complete. */
  installed?: string;
  /** A hash of the values that it was last given. */
  values?: string;
  /** The objects that were last applied, without the hooks. */
  objects: ObjectRef[];
  /** The values that differ at each rendering, by their place. */
  random: Record<string, unknown>;
}

export function recordOf(release: string, namespace: string): ObjectRef {
  return { apiVersion: 'v1', kind: 'Secret', name: PREFIX + release, namespace };
}

export const releaseOf = (record: ObjectRef): string => record.name.slice(PREFIX.length);

export function readRecord(secret: Tree | undefined): ChartRecord {
  const read = (key: string): Tree =>
    treeAt(parseJson(Buffer.from(textAt(secret, 'data', key) ?? '', 'base64').toString()));
  return { objects: [], ...read('record'), random: read('random') };
}

/** The random values have a key of their own, so that an operator can remove them alone. */
export function recordObject(
  { apiVersion, kind, name, namespace }: ObjectRef,
  { random, ...record }: ChartRecord,
): Tree {
  const stringData = { record: JSON.stringify(record), random: JSON.stringify(random) };
  return { apiVersion, kind, metadata: { name, namespace }, type: 'provisioning/chart', stringData };
}
