import { ProvisioningError, type Position } from '../errors/error.js';
import type { Problems } from '../errors/problems.js';
import { didYouMean } from '../errors/suggest.js';
import { BUILT_IN_KINDS, findKind, isOtherVersion, kindDefinedBy } from '../kubernetes/kinds.js';
import { brokenNameRule } from '../kubernetes/names.js';
import { describe, keyOf, NAMESPACE, treeAt, typeOf, type Identity } from '../kubernetes/object.js';
import { positionOf, type Tree } from '../load/tree.js';
import { asText, Deferred, substitute } from '../load/references/deferred.js';
import { nameOf, type Bundle, type Resource } from './bundle.js';
import { early, findField } from './members.js';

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
      const first = other.locate();
      problems.add(
        'duplicate_object',
        `${nameOf(other)} and ${nameOf(resource)} are both ${describe(resource.identity)}`,
        {
          position: resource.locate(),
          related: first && [first],
          hint: 'Give one of them another name.',
        },
      );
    }
  }
}

/** An identity that holds an unknown input reads as the reference, so two uses of that input still match. */
export const isKnown = (text: string | undefined): boolean => !text?.includes('${{');

class Identifier {
  private readonly started = new Set<Resource>();

  constructor(
    private readonly bundle: Bundle,
    private readonly problems: Problems,
  ) {}

  identify(resource: Resource): Identity {
    if (this.started.has(resource)) return resource.identity;
    this.started.add(resource);
    const identity = this.problems.attempt(() => this.read(resource));
    if (identity) resource.identity = identity;
    return resource.identity;
  }

  private read(resource: Resource): Identity {
    const { form, declared, group, path } = resource;
    const object = treeAt(declared, form === 'object' ? 'object' : 'manifest');
    const metadata = treeAt(object, 'metadata');
    const { apiVersion, kind, namespaced } = this.kindOf(resource, form === 'object' ? object : declared);
    const isNamespace = typeOf({ apiVersion, kind }) === NAMESPACE;
    if (form === 'object' && metadata.name === undefined) {
      throw new ProvisioningError('invalid_value', `${nameOf(resource)} needs metadata.name`, {
        position: resource.locate(),
      });
    }
    // Other resources name a namespace in plain text, and an external object has its name already.
    const byKey = isNamespace || form === 'external' ? path.at(-1) : path.join('-');
    const name = this.text(metadata.name ?? declared.name ?? byKey, 'a name');
    const namespace = namespaced
      ? this.text(metadata.namespace ?? declared.namespace ?? group.namespace, 'a namespace')
      : undefined;
    const at = (key: string): Position | undefined =>
      key in metadata ? positionOf(metadata, key) : key in declared ? positionOf(declared, key) : resource.locate();
    this.checkName({ apiVersion, kind, name }, at('name'));
    if (namespace !== undefined)
      this.checkName({ apiVersion: 'v1', kind: NAMESPACE, name: namespace }, at('namespace'));
    else if (form !== 'object' && declared.namespace !== undefined) {
      this.problems.add('invalid_value', `a ${kind} has no namespace`, { position: at('namespace') });
    }
    return { apiVersion, kind, name, namespace };
  }

  private kindOf(resource: Resource, holder: Tree): Pick<Identity, 'apiVersion' | 'kind'> & { namespaced: boolean } {
    const position = positionOf(holder, 'kind') ?? resource.locate();
    const [kind, apiVersion] = [holder.kind, holder.apiVersion].map((value) =>
      value ? this.text(value, 'a kind') : undefined,
    );
    if (kind === undefined || (resource.form === 'object' && apiVersion === undefined)) {
      throw new ProvisioningError('invalid_value', `${nameOf(resource)} needs apiVersion and kind`, { position });
    }
    const facts = findKind(this.bundle.customKinds, kind, apiVersion);
    if (
      apiVersion &&
      isKnown(apiVersion) &&
      isOtherVersion(kind, apiVersion) &&
      resource.declared.check_schema !== false
    ) {
      this.problems.add('unknown_kind', `${apiVersion} is no stable version of ${kind}`, {
        position: positionOf(holder, 'apiVersion') ?? position,
        hint: `Use ${facts?.apiVersion}, or set "check_schema: false" if the cluster serves this one.`,
      });
    }
    if (facts) return { ...facts, apiVersion: apiVersion ?? facts.apiVersion };
    const siblings = BUILT_IN_KINDS.filter((each) => apiVersion === undefined || each.apiVersion === apiVersion);
    const elsewhere = siblings.length > 0 ? findKind([], kind)?.apiVersion : undefined;
    const near = didYouMean(
      kind,
      siblings.map((each) => each.kind),
    );
    const hint = elsewhere ? `Its apiVersion is ${elsewhere}.` : near;
    if (apiVersion === undefined || (hint && resource.declared.check_schema !== false)) {
      throw new ProvisioningError('unknown_kind', `${apiVersion ?? 'Kubernetes'} has no kind ${kind}`, {
        position,
        hint: hint ?? 'Give the apiVersion of a custom kind.',
      });
    }
    // Only the cluster knows. It ignores the namespace of a kind that has none.
    return { apiVersion, kind, namespaced: true };
  }

  /** The name and the namespace of another resource are known this early too. */
  private text(value: unknown, what: string): string {
    const filled = substitute(value, (reference) => {
      const { resource, field = [] } =
        (reference.path[0] === 'resources' && findField(this.bundle.root, reference)) || {};
      const [first, second, ...rest] = field;
      if (!resource || first !== 'metadata' || rest.length > 0) return undefined;
      if (second !== 'name' && second !== 'namespace') return undefined;
      return this.bundle.allowance.use(this.identify(resource)[second] || undefined, reference.locate);
    });
    if (filled instanceof Deferred) early(this.bundle, filled, what);
    return asText(filled);
  }

  private checkName(identity: Identity, position: Position | undefined): void {
    const rule = isKnown(identity.name) ? brokenNameRule(identity) : undefined;
    if (rule === undefined) return;
    const message = `"${identity.name}" cannot be the name of a ${identity.kind}`;
    this.problems.add('invalid_name', message, { position, hint: `It must be ${rule}.` });
  }
}
