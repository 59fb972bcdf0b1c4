// Marks say which infra owns a record set. Where a set cannot carry one itself, it is a TXT record beside the set.
import { ProvisioningError } from '../../base/errors/error.js';
import { RECORD_TYPES, type ListedRecordSet, type RecordSet } from '../zones.js';

type SetKey = Pick<RecordSet, 'name' | 'type'>;

const FORMAT = '1';
const MARK_TTL = 300;
const MARK_TEXT = /^provisioning format=(\S+) infra=(\S+)/;
const MARK_NAME = new RegExp(`^_provisioning-(${RECORD_TYPES.join('|').toLowerCase()})(-wildcard)?(?:\\.(.+))?$`);

/** `infra` is always as `labelValue` writes it. The text is then at most 91 characters long. */
export function markText(infra: string): string {
  return `provisioning format=${FORMAT} infra=${infra}`;
}

/** The infra that these texts mark. If they name several, it is another than `infra`, so that the set is left alone. */
export function ownerOf(texts: string[], infra: string): string | undefined {
  const owners = [];
  for (const text of texts) {
    const [, format, owner] = MARK_TEXT.exec(text) ?? [];
    if (owner === infra && format !== FORMAT) {
      throw new ProvisioningError('unknown_format', `${infra} has DNS marks of format ${format}, not ${FORMAT}`, {
        hint: 'A newer version of provisioning wrote them. Upgrade.',
      });
    }
    if (owner) owners.push(owner);
  }
  return owners.find((owner) => owner !== infra) ?? owners[0];
}

/** A name of its own, since a CNAME shares its name with nothing. `*.shop` gives `_provisioning-a-wildcard.shop`. */
export function markName({ name, type }: SetKey): string {
  const label = `_provisioning-${type.toLowerCase()}`;
  if (name === '@') return label;
  if (name === '*' || name.startsWith('*.')) return `${label}-wildcard${name.slice(1)}`;
  return `${label}.${name}`;
}

/** The TXT set to write beside `set`. */
export function markOf(set: SetKey, infra: string): RecordSet {
  return { name: markName(set), type: 'TXT', ttl: MARK_TTL, values: [markText(infra)] };
}

/** The set that a mark stands for. Undefined for what is not in a mark's place. */
export function markedBy({ name, type }: SetKey): SetKey | undefined {
  const [, markedType, wildcard, rest] = MARK_NAME.exec(name) ?? [];
  if (type !== 'TXT' || !markedType) return undefined;
  const labels = [wildcard && '*', rest].filter(Boolean);
  return { name: labels.join('.') || '@', type: markedType.toUpperCase() };
}

/** The sets of a zone as `Zones.list` gives them: each mark becomes the `owner` of its set, which may be gone. */
export function foldMarks(sets: ListedRecordSet[], infra: string): ListedRecordSet[] {
  const folded = new Map(sets.filter((set) => !markedBy(set)).map((set) => [keyOf(set), set]));
  for (const mark of sets) {
    const marked = markedBy(mark);
    if (!marked) continue;
    const set = folded.get(keyOf(marked)) ?? { ...marked, ttl: mark.ttl, values: [] };
    const owner = ownerOf(mark.values, infra);
    folded.set(keyOf(marked), owner ? { ...set, owner } : set);
  }
  return [...folded.values()];
}

export function keyOf({ name, type }: SetKey): string {
  return `${name} ${type}`;
}
