import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../cloud/api-error.js';
import type { ListedRecordSet, RecordSet } from '../zones.js';
import { keyOf } from './marks.js';
import { wholeName } from './names.js';

type SetKey = Pick<RecordSet, 'name' | 'type'>;

/** Single records, by the `keyOf` their set. */
export function groupBySet<Item extends SetKey>(records: Item[]): Map<string, [Item, ...Item[]]> {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const record of records) {
    const group = groups.get(keyOf(record));
    if (group) group.push(record);
    else groups.set(keyOf(record), [record]);
  }
  return groups;
}

/** Whether a set has the values and the owner that it was listed with. Undefined stands for no set. */
export function isAsListed(found: ListedRecordSet | undefined, listed: ListedRecordSet | undefined): boolean {
  return isDeepStrictEqual([found?.values, found?.owner], [listed?.values, listed?.owner]);
}

export function changedMeanwhile(zone: string, { name, type }: SetKey): ApiError {
  return new ApiError('busy', `The ${type} records of ${wholeName(name, zone)} have changed since they were listed`);
}
