// A chart may make passwords and certificates anew at each rendering. This finds them, and puts the earlier ones back.
import { ProvisioningError } from '../../base/errors/error.js';
import { fingerprintOf } from '../../config/yaml/fingerprint.js';
import { childOf, formatPath, mapChildren, valueAt, type Key, type Tree } from '../../config/yaml/tree.js';
import { describe, identityOf, keyOf, listAt, textAt } from '../kubernetes/object.js';
import { differingPaths } from '../live/differences.js';

/** A field in which two renderings differ. */
export interface RandomField {
  /** Of its object, in the rendering. */
  index: number;
  path: Key[];
  /** Names it in the chart's record. It stays the same when objects or the items of a list move. */
  place: string;
  values: [unknown, unknown];
  /** True in a Secret's `data`, where the values are base64. */
  isEncoded: boolean;
}

const PEM = /-----BEGIN [^-]+-----[^-]*-----END [^-]+-----/g;

export function randomFields([first, second]: [Tree[], Tree[]]): RandomField[] {
  if (first.length !== second.length) {
    throw new ProvisioningError('random_chart', 'the chart has other objects at each rendering');
  }
  const unnamed: string[] = [];
  return first.flatMap((object, index) => {
    const identity = identityOf(object);
    let owner = keyOf(identity);
    // An object with a random name is known by its kind and its turn.
    if (identity.name !== identityOf(second[index] ?? {}).name) {
      unnamed.push(identity.kind);
      owner = `${identity.kind}#${unnamed.filter((kind) => kind === identity.kind).length}`;
    }
    return differingPaths(object, second[index]).map((path): RandomField => {
      const steps = path.map((key, depth) => nameOfItem(object, path.slice(0, depth + 1)) ?? key);
      const values: [unknown, unknown] = [valueAt(object, ...path), valueAt(second[index], ...path)];
      const isEncoded = identity.kind === 'Secret' && path[0] === 'data';
      return { index, path, place: `${owner} ${formatPath(steps)}`, values, isEncoded };
    });
  });
}

const nameOfItem = (object: Tree, path: Key[]): string | undefined =>
  typeof path.at(-1) === 'number' ? textAt(object, ...path, 'name') : undefined;

/** The value of a field in the live object, in whose lists the named items may stand in another order. */
export function liveValue(live: Tree | undefined, rendered: Tree, path: Key[]): unknown {
  return path.reduce<unknown>((value, key, depth) => {
    const name = nameOfItem(rendered, path.slice(0, depth + 1));
    return name === undefined ? childOf(value, key) : listAt(value).find((item) => item.name === name);
  }, live);
}

/** Changes whenever the rendering does, except in its random fields. */
export function revisionOf(objects: Tree[], fields: RandomField[]): string {
  return fingerprintOf(withValues(objects, new Map(fields.map((field) => [field, '']))));
}

export function withValues(objects: Tree[], values: Map<RandomField, unknown>): Tree[] {
  const result = [...objects];
  for (const [{ index, path }, value] of values) result[index] = replaced(result[index], path, value) as Tree;
  return result;
}

function replaced(holder: unknown, [first, ...rest]: Key[], value: unknown): unknown {
  if (first === undefined) return value;
  return mapChildren(holder, (child, key) => (key === first ? replaced(child, rest, value) : child));
}

/** Chooses the value of each field: the `earlier` one if there is any, and else that of the first rendering. */
export function chooseValues(
  objects: Tree[],
  fields: RandomField[],
  earlier: (field: RandomField) => unknown,
): Map<RandomField, unknown> {
  const chosen = new Map<RandomField, unknown>();
  // The random texts of both renderings so far, each with the text that was chosen for it. The longest comes first.
  const swaps: [random: string, kept: string][] = [];
  const swapped = (text: string): string =>
    swaps.reduce((now, [random, kept]) => now.replaceAll(random, () => kept), text);
  // Short values go first, since a password may also be part of a URL or a file. A Secret wins over a copy of it.
  const rank = (field: RandomField): number =>
    (textOf(field, field.values[0])?.length ?? 0) - (field.isEncoded ? 0.5 : 0);
  for (const field of [...fields].sort((a, b) => rank(a) - rank(b))) {
    const [first, second] = field.values.map((value) => textOf(field, value));
    const old = earlier(field);
    if (first === undefined || second === undefined) {
      chosen.set(field, old ?? field.values[0]);
      continue;
    }
    const [one, other, kept] = [swapped(first), swapped(second), textOf(field, old)];
    let text = one;
    if (one !== other && kept !== undefined) {
      if (!fits(kept, one, other)) throw changedAround(objects[field.index] ?? {}, field);
      text = kept;
    }
    chosen.set(field, field.isEncoded ? encode(text) : text);
    // A short text could occur by chance.
    for (const random of [first, second].filter(({ length }) => length >= 5)) {
      swaps.unshift([encode(random), encode(text)], [random, text]);
    }
  }
  return chosen;
}

// Latin-1 keeps each byte, also of data that is no text.
const encode = (text: string): string => Buffer.from(text, 'latin1').toString('base64');

function textOf({ isEncoded }: RandomField, value: unknown): string | undefined {
  if (typeof value !== 'string') return undefined;
  return isEncoded ? Buffer.from(value, 'base64').toString('latin1') : value;
}

/** True for a salted hash or a certificate. It may be made from the chart's values, which its text does not show. */
export const mayHideValues = (field: RandomField): boolean =>
  /\$2[aby]\$|BEGIN CERTIFICATE/.test(textOf(field, field.values[0]) ?? '');

/** Whether `kept` differs from two renderings only where they differ from each other. */
function fits(kept: string, one: string, other: string): boolean {
  const [lines = [], first = [], second = []] = [kept, one, other].map((text) =>
    text.replace(PEM, 'PEM').trim().split('\n'),
  );
  if (first.length !== second.length) return true;
  if (lines.length !== first.length) return false;
  return first.every((line, index) => {
    const [own = '', twin = ''] = [lines[index], second[index]];
    if (line === twin) return own === line;
    // Two random words may start or end alike, so only whole words count.
    const start = commonStart([...line], [...twin])
      .join('')
      .replace(/[^\s"':=@;,&]*$/, '');
    const end = commonStart([...line].reverse(), [...twin].reverse())
      .reverse()
      .join('')
      .replace(/^[^\s"':@;,&]*/, '');
    return own.startsWith(start) && own.endsWith(end);
  });
}

function commonStart(one: string[], other: string[]): string[] {
  const differing = one.findIndex((character, index) => character !== other[index]);
  return differing < 0 ? one : one.slice(0, differing);
}

function changedAround(object: Tree, { path }: RandomField): ProvisioningError {
  const message = `${formatPath(path)} of ${describe(identityOf(object))} holds a random value, and the text around it has changed`;
  return new ProvisioningError('random_chart', message, {
    hint: 'Give the chart the value that is in use, through its values. The change could otherwise be made only with a new one.',
  });
}
