import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { didYouMean } from '../base/errors/suggest.js';
import { asText, Deferred, substitute } from '../config/references/deferred.js';
import { positionOf, type Tree } from '../config/yaml/tree.js';
import { nameOf, type Bundle, type Resource } from './bundle.js';
import { recordOf } from './charts/record.js';
import { BUILT_IN_KINDS, findKind, isOtherVersion, kindDefinedBy } from './kubernetes/kinds.js';
import { brokenNameRule } from './kubernetes/names.js';
import { describe, keyOf, NAMESPACE, treeAt, typeOf, type ObjectRef } from './kubernetes/object.js';
import { findField, literalText } from './references.js';

/** Gives each resource its kind, name and namespace. These come first, since all else refers to them. */
export function identify(bundle: Bundle, problems: Problems): void {
  bundle.customKinds = bundle.resources
    .map(({ declared }) => treeAt(declared, 'object'))
    .filter(({ kind }) => kind === 'CustomResourceDefinition')
    .map(kindDefinedBy);
  const identifier = new Identifier(bundle, problems);
  for (const resource of bundle.resources) identifier.identify(resource);
  for (const resource of bundle.resources) {
    const key = keyOf(resource.identity);
    const other = bundle.byIdentity.get(key);
    if (!other || other.form === 'external') bundle.byIdentity.set(key, resource);
    else if (resource.form !== 'external' && resource.identity.kind !== '') {
      const message = `${nameOf(other)} and ${nameOf(resource)} are both ${describe(resource.identity)}`;
      problems.include(duplicateError(message, other, resource, 'Give one of them another name.'));
    }
  }
}

export function duplicateError(message: string, first: Resource, second: Resource, hint: string): ProvisioningError {
  const earlier = first.locate();
  const related = earlier && [earlier];
  return new ProvisioningError('duplicate_object', message, { position: second.locate(), related, hint });
}

/** False for a name with an unknown input. It keeps the reference's text, so two uses of that input still match. */
export const isKnown = (text: string | undefined): boolean => !text?.includes('${{');

class Identifier {
  private readonly started = new Set<Resource>();

  constructor(
    private readonly bundle: Bundle,
    private readonly problems: Problems,
  ) {}

  identify(resource: Resource): ObjectRef {
    if (this.started.has(resource)) return resource.identity;
    this.started.add(resource);
    resource.identity = this.problems.attempt(() => this.read(resource)) ?? resource.identity;
    return resource.identity;
  }

  private read(resource: Resource): ObjectRef {
    const { form, declared, group, path } = resource;
    if (form === 'chart') return this.readChart(resource);
    const object = treeAt(declared, form === 'object' ? 'object' : 'manifest');
    const metadata = treeAt(object, 'metadata');
    const { apiVersion, kind, namespaced } = this.kindOf(resource, form === 'object' ? object : declared);
    const isNamespace = typeOf({ apiVersion, kind }) === NAMESPACE;
    if (form === 'object' && metadata.name === undefined) {
      const position = resource.locate();
      throw new ProvisioningError('invalid_value', `${nameOf(resource)} needs metadata.name`, { position });
    }
    // A Namespace and an external object are named by their key alone, because others know them by that name.
    const byKey = isNamespace || form === 'external' ? path.at(-1) : path.join('-');
    const name = this.text(metadata.name ?? declared.name ?? byKey, 'a name');
    const namespace = namespaced
      ? this.text(metadata.namespace ?? declared.namespace ?? group.namespace, 'a namespace')
      : undefined;
    const at = (key: string): Position | undefined => {
      if (key in metadata) return positionOf(metadata, key);
      return key in declared ? positionOf(declared, key) : resource.locate();
    };
    this.checkName({ apiVersion, kind, name }, at('name'));
    if (namespace !== undefined)
      this.checkName({ apiVersion: 'v1', kind: NAMESPACE, name: namespace }, at('namespace'));
    else if (form !== 'object' && declared.namespace !== undefined) {
      this.problems.add('invalid_value', `a ${kind} has no namespace`, { position: at('namespace') });
    }
    return { apiVersion, kind, name, namespace };
  }

  private readChart(resource: Resource): ObjectRef {
    const { declared, group, path } = resource;
    const release = this.text(declared.name ?? path.join('-'), 'a name');
    const namespace = this.text(declared.namespace ?? group.namespace, 'a namespace');
    const at = (key: string): Position | undefined => (key in declared ? positionOf(declared, key) : resource.locate());
    this.checkName({ apiVersion: 'helm.sh/v1', kind: 'release', name: release }, at('name'));
    this.checkName({ apiVersion: 'v1', kind: NAMESPACE, name: namespace }, at('namespace'));
    return recordOf(release, namespace);
  }

  private kindOf(resource: Resource, holder: Tree): Pick<ObjectRef, 'apiVersion' | 'kind'> & { namespaced: boolean } {
    const position = positionOf(holder, 'kind') ?? resource.locate();
    const kind = holder.kind ? this.text(holder.kind, 'a kind') : undefined;
    const apiVersion = holder.apiVersion ? this.text(holder.apiVersion, 'a kind') : undefined;
    const checksSchema = resource.declared.check_schema !== false;
    if (kind === undefined || (resource.form === 'object' && apiVersion === undefined)) {
      throw new ProvisioningError('invalid_value', `${nameOf(resource)} needs apiVersion and kind`, { position });
    }
    const facts = findKind(this.bundle.customKinds, kind, apiVersion);
    if (apiVersion && isKnown(apiVersion) && isOtherVersion(kind, apiVersion) && checksSchema) {
      this.problems.add('unknown_kind', `${apiVersion} is no stable version of ${kind}`, {
        position: positionOf(holder, 'apiVersion') ?? position,
        hint: `Use ${facts?.apiVersion}, or set "check_schema: false" if the cluster serves this one.`,
      });
    }
    if (facts) return { ...facts, apiVersion: apiVersion ?? facts.apiVersion };
    const siblings = BUILT_IN_KINDS.filter((each) => apiVersion === undefined || each.apiVersion === apiVersion);
    const elsewhere = siblings.length > 0 ? findKind([], kind)?.apiVersion : undefined;
    const kinds = siblings.map((each) => each.kind);
    const hint = elsewhere ? `Its apiVersion is ${elsewhere}.` : didYouMean(kind, kinds);
    if (apiVersion === undefined || (hint && checksSchema)) {
      throw new ProvisioningError('unknown_kind', `${apiVersion ?? 'Kubernetes'} has no kind ${kind}`, {
        position,
        hint: hint ?? 'Give the apiVersion of a custom kind.',
      });
    }
    // Assume that an unknown kind has a namespace. If it has none, the cluster ignores the one that is sent.
    return { apiVersion, kind, namespaced: true };
  }

  /** Resolves a part of an identity, which may refer to another resource's name or namespace. */
  private text(value: unknown, what: string): string {
    const filled = substitute(value, (reference) => {
      const found = findField(this.bundle, reference);
      if (!found) return undefined;
      const [first, second, ...rest] = found.field;
      if (first !== 'metadata' || rest.length > 0) return undefined;
      if (second !== 'name' && second !== 'namespace') return undefined;
      return this.bundle.sizeLimit.count(this.identify(found.resource)[second] || undefined, reference.locate);
    });
    if (filled instanceof Deferred) literalText(this.bundle, filled, what);
    return asText(filled);
  }

  private checkName(identity: ObjectRef, position: Position | undefined): void {
    const rule = isKnown(identity.name) ? brokenNameRule(identity) : undefined;
    if (rule === undefined) return;
    const message = `"${identity.name}" cannot be the name of a ${identity.kind}`;
    this.problems.add('invalid_name', message, { position, hint: `It must be ${rule}.` });
  }
}
