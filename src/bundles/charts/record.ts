// The Secret in which a chart's progress and its random values are kept. It lies in the cluster, beside its objects.
import { parseJson } from '../../base/text/json.js';
import type { Tree } from '../../config/yaml/tree.js';
import { textAt, type ObjectRef } from '../kubernetes/object.js';

const PREFIX = 'provisioning-chart.';

/** The annotation `provisioning/format` gives its version, as for all marks. */
export interface ChartRecord {
  /** The revision whose hooks have all run. Missing until the first install is complete. */
  installed?: string;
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
  const text = Buffer.from(textAt(secret, 'data', 'record') ?? '', 'base64').toString();
  return { objects: [], random: {}, ...(parseJson(text) as Partial<ChartRecord> | undefined) };
}

export function recordObject({ apiVersion, kind, name, namespace }: ObjectRef, record: ChartRecord): Tree {
  const data = { record: Buffer.from(JSON.stringify(record)).toString('base64') };
  return { apiVersion, kind, metadata: { name, namespace }, type: 'provisioning/chart', data };
}
