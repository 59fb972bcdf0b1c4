import type { ErrorCode } from '../../errors/codes.js';
import type { Problems } from '../../errors/problems.js';
import { suggest } from '../../errors/suggest.js';
import { treeAt, typeOf } from '../../kubernetes/object.js';
import { childOf, isTree, positionOf, type Key } from '../../load/tree.js';
import { list } from '../../text/words.js';
import { isGroup, nameOf, type Bundle, type Resource } from '../bundle.js';
import { isKnown } from '../identities.js';
import { early, findMember } from '../members.js';

/** A value by its holder and key, which together know where it was written. */
export type Spot = [holder: object, key: Key];

/** For a value that is either a name or a map with that name under `key`. */
export function spotOf(holder: object, key: Key, inner: string): Spot {
  const value = childOf(holder, key);
  return isTree(value) ? [value, inner] : [holder, key];
}

interface Use {
  /** As `typeOf` spells them. */
  kinds: string[];
  anyNamespace?: boolean;
  waits?: boolean;
}

/** What a short form needs to become an object: the resources that it names, and a way to report mistakes. */
export class Expansion {
  readonly needs = new Set<Resource>();
  /** Something was left out, because it is invalid or not known yet. */
  partial: boolean;

  constructor(
    readonly bundle: Bundle,
    readonly resource: Resource,
    private readonly problems: Problems,
    /** The form itself lacks something, so a name that is not found in it may still be right. */
    readonly hasGaps: boolean,
  ) {
    this.partial = hasGaps;
  }

  fail(code: ErrorCode, message: string, [holder, key]: Spot, hint?: string): undefined {
    this.partial = true;
    const position = positionOf(holder, key) ?? this.resource.locate();
    this.problems.add(code, `${nameOf(this.resource)}: ${message}`, { position, hint });
    return undefined;
  }

  /** The text at a key that shapes the bundle. */
  early([holder, key]: Spot, what: string): string | undefined {
    const text = this.problems.attempt(() => early(this.bundle, childOf(holder, key), what));
    if (text === undefined && childOf(holder, key) !== undefined) this.partial = true;
    return text;
  }

  /** The resource that is named there, if it is of the right kind. */
  use(spot: Spot, { kinds, anyNamespace = false, waits = true }: Use): Resource | undefined {
    const name = this.early(spot, 'the name of a resource');
    if (name === undefined) return undefined;
    const other = this.problems.attempt(() => findMember(this.resource.group, name, positionOf(...spot)));
    if (!other || (isGroup(other) ? other.opaque : other.identity.kind === '')) {
      this.partial = true;
      return undefined;
    }
    if (isGroup(other) || !kinds.includes(typeOf(other.identity))) {
      const wanted = list(
        kinds.map((kind) => kind.replace(/\..*/, '')),
        8,
        'or',
      );
      const actual = isGroup(other) ? 'group of resources' : other.identity.kind;
      return this.fail('wrong_kind', `${name} is a ${actual}, where a ${wanted} is needed`, spot);
    }
    const [own, theirs] = [this.resource.identity.namespace, other.identity.namespace];
    if (!anyNamespace && own !== undefined && theirs !== undefined && own !== theirs && [own, theirs].every(isKnown)) {
      const hint = 'Kubernetes looks for it only in the same namespace.';
      this.fail('other_namespace', `${name} is in the namespace ${theirs}, not in ${own}`, spot, hint);
    }
    if (waits) this.needs.add(other);
    return other;
  }

  /** The name in the cluster of the resource that is named there. */
  nameAt(spot: Spot, ...kinds: string[]): string | undefined {
    return this.use(spot, { kinds })?.identity.name;
  }

  requireKey(source: Resource, key: unknown, spot: Spot): void {
    const keys = dataKeysOf(source);
    if (typeof key !== 'string' || !keys || keys.includes(key)) return;
    this.fail('unknown_data_key', `${nameOf(source)} has no key "${key}"`, spot, suggest(key, keys));
  }
}

/** Whether the object says all that there is to say, so that what it lacks is a mistake. */
export const isComplete = (resource: Resource): boolean => resource.form !== 'external' && !resource.partial;

/** The keys of a ConfigMap or Secret, where they are known. */
export function dataKeysOf(resource: Resource): string[] | undefined {
  const keys = ['data', 'binaryData', 'stringData'].flatMap((field) => Object.keys(treeAt(resource.object, field)));
  // One that is declared empty is there for a controller to fill.
  return isComplete(resource) && keys.length > 0 ? keys : undefined;
}

export const entries = <Value>(map: Record<string, Value> | undefined): [string, Value][] => Object.entries(map ?? {});

/** Undefined in place of an empty list or map, which would only clutter the object. */
export const some = <Value extends object>(value: Value | undefined): Value | undefined =>
  value && Object.keys(value).length > 0 ? value : undefined;
