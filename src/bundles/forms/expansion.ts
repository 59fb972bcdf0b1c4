import type { ErrorCode } from '../../base/errors/codes.js';
import type { ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { list } from '../../base/text/words.js';
import { childOf, isTree, positionOf, type Key } from '../../config/yaml/tree.js';
import { isChart, isGroup, nameOf, type Bundle, type Resource } from '../bundle.js';
import { isKnown } from '../identities.js';
import { typeOf } from '../kubernetes/object.js';
import { dataKeysOf, findMember, literalText } from '../references.js';

/** A map or list, and a key in it. Together they give a value and where it was written. */
export type Location = [holder: object, key: Key];

/** Locates a name that is written either directly, or under the key `inner` of a map. */
export function locationOfName(holder: object, key: Key, inner: string): Location {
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
export class Expansion extends Problems {
  readonly needs = new Set<Resource>();
  /** Something was left out, because it is invalid or not known yet. */
  partial = false;
  /** Parts of the form were left out, so a name that is not found in it may still be right. */
  isFormPartial = false;

  constructor(
    readonly bundle: Bundle,
    readonly resource: Resource,
    private readonly outer: Problems,
  ) {
    super();
  }

  /** Passes a mistake on. One that has no position, as in a generated part, gets the resource's. */
  override include(error: ProvisioningError): void {
    this.partial = true;
    this.outer.include(error.position ? error : error.with({ position: this.resource.locate() }));
  }

  fail(code: ErrorCode, message: string, location: Location, hint?: string): undefined {
    this.add(code, `${nameOf(this.resource)}: ${message}`, { position: positionOf(...location), hint });
    return undefined;
  }

  /** The text of a key that must be known at once. */
  literalText([holder, key]: Location, what: string): string | undefined {
    const text = this.attempt(() => literalText(this.bundle, childOf(holder, key), what));
    if (text === undefined && childOf(holder, key) !== undefined) this.partial = true;
    return text;
  }

  /** Finds the resource that is named at `location`, checks its kind and namespace, and by default depends on it. */
  use(location: Location, { kinds, anyNamespace = false, waits = true }: Use): Resource | undefined {
    const name = this.literalText(location, 'the name of a resource');
    if (name === undefined) return undefined;
    const other = this.attempt(() => findMember(this.resource.group, name, positionOf(...location)));
    if (!other || (isGroup(other) ? other.unreadable : other.identity.kind === '')) {
      this.partial = true;
      return undefined;
    }
    if (isGroup(other) || isChart(other) || !kinds.includes(typeOf(other.identity))) {
      const names = kinds.map((kind) => kind.replace(/\..*/, ''));
      const wanted = list(names, 8, 'or');
      const actual = isGroup(other) || isChart(other) ? 'group of resources' : other.identity.kind;
      return this.fail('wrong_kind', `${name} is a ${actual}, where a ${wanted} is needed`, location);
    }
    const own = this.resource.identity.namespace;
    const theirs = other.identity.namespace;
    if (!anyNamespace && own !== undefined && theirs !== undefined && own !== theirs && [own, theirs].every(isKnown)) {
      const hint = 'Kubernetes looks for it only in the same namespace.';
      this.fail('other_namespace', `${name} is in the namespace ${theirs}, not in ${own}`, location, hint);
    }
    if (waits) this.needs.add(other);
    return other;
  }

  /** The name in the cluster of the resource that is named there. */
  nameAt(location: Location, ...kinds: string[]): string | undefined {
    return this.use(location, { kinds })?.identity.name;
  }

  requireKey(source: Resource, key: unknown, location: Location): void {
    const keys = dataKeysOf(source);
    if (typeof key !== 'string' || !keys || keys.includes(key)) return;
    this.fail('unknown_data_key', `${nameOf(source)} has no key "${key}"`, location, suggest(key, keys));
  }
}

export const entries = <Value>(map: Record<string, Value> | undefined): [string, Value][] => Object.entries(map ?? {});

/** Undefined in place of an empty list or map, which would only clutter the object. */
export const nonEmpty = <Value extends object>(value: Value | undefined): Value | undefined =>
  value && Object.keys(value).length > 0 ? value : undefined;
