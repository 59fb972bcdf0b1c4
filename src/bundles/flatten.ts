import type { Form } from '../../schemas/source/bundle-forms.js';
import type { BundleFile } from '../../schemas/source/bundle.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Memo } from '../base/memo.js';
import { Deferred, substitute, type Lookup } from '../config/references/deferred.js';
import { bindInputs, type InputRequest } from '../config/references/inputs.js';
import { check } from '../config/yaml/check.js';
import type { Validator } from '../config/yaml/schema.js';
import {
  entriesOf,
  formatPath,
  isTree,
  mapChildren,
  merge,
  positionOf,
  valueAt,
  type Tree,
} from '../config/yaml/tree.js';
import type { SchemaCompiler } from '../config/yaml/user-schema.js';
import type { Bundle, Group } from './bundle.js';
import { formOf } from './forms/index.js';
import { readObjects } from './kubernetes/read-objects.js';
import { kustomize } from './kustomize.js';
import { addObjects, innerGroup, newResource } from './members.js';
import { literalText } from './references.js';
import type { Locate } from './size-limit.js';

/** The inputs and the namespace with which a bundle is used. */
type BundleArguments = Pick<InputRequest, 'given' | 'allowMissing' | 'position'> & { namespace?: unknown };

/** Reads a bundle, and those nested in it, into `bundle.root` and `bundle.resources`. */
export class BundleFlattener {
  // Files and compiled schemas are cached, since a nested bundle may be used thousands of times.
  private readonly files = new Memo<Tree>();
  private readonly schemas = new Memo<Validator>();
  private readonly kustomizations: { folder: string; position?: Position; add: (objects: Tree[]) => void }[] = [];

  constructor(
    private readonly bundle: Bundle,
    private readonly problems: Problems,
  ) {}

  /** Reads a bundle into `group`. `chain` names the bundles that it is nested in, and then the bundle itself. */
  fill(group: Group, chain: string[], { given, allowMissing, position, namespace }: BundleArguments): void {
    const { bundle, problems } = this;
    const bundleName = chain.at(-1) ?? '';
    if (chain.indexOf(bundleName) < chain.length - 1) {
      throw new ProvisioningError('cycle', `these bundles hold each other: ${chain.join(' → ')}`, { position });
    }
    bundle.sizeLimit.checkDepth(chain, () => position);
    const read = (): Tree => bundle.request.read(bundleName, bundle.validatorOf('root'), problems, position);
    const file = this.files.get(bundleName, read) as BundleFile;
    const { resources, inputs: schemas, ...head } = file;
    bundle.sizeLimit.count([schemas, head], () => position);
    const hide = (name: string, value: unknown): Deferred => {
      const key = [...group.path, name].join('.');
      bundle.secretInputs.set(key, value);
      return new Deferred([['inputs', key]], () => position);
    };
    const compile: SchemaCompiler = (schema, ...rest) =>
      this.schemas.get(JSON.stringify(schema), () => bundle.compile(schema, ...rest));
    const owner = `the bundle ${bundleName}`;
    const inputRequest = { owner, given, allowMissing, position, hide, mask: bundle.request.mask };
    const inputs = bindInputs(file, inputRequest, compile, problems);
    const inScope = <Value>(value: Value): Value => substitute(value, this.lookupIn(group, inputs)) as Value;
    const own = inScope(head);
    if (group === bundle.root) bundle.head = { inputs, namespace: own.namespace, cluster: own.cluster };
    this.setCluster(literalText(bundle, own.cluster, 'the cluster'), positionOf(file, 'cluster'), group);
    for (const value of [own.timeout, own.labels, ...entriesOf(own.labels).map(([, label]) => label)]) {
      problems.attempt(() => literalText(bundle, value, "a bundle's own labels and timeout"));
    }
    group.namespace = namespace ?? own.namespace ?? group.namespace;
    group.labels = merge(group.labels, isTree(own.labels) ? own.labels : undefined);
    group.timeout = own.timeout ?? group.timeout;
    if (!isTree(resources)) {
      throw new ProvisioningError('invalid_value', `the bundle ${bundleName} must list its resources`, { position });
    }
    group.unreadable = false;
    for (const [key, entry] of Object.entries(resources)) {
      const locate = (): Position | undefined => positionOf(resources, key, 'key');
      group.members.set(key, innerGroup(group, key));
      bundle.sizeLimit.countResource(locate);
      problems.attempt(() => this.add(group, key, inScope(bundle.sizeLimit.count(entry, locate)), chain, locate));
    }
  }

  /** Resolves inputs, and makes references to resources absolute, so that they can be passed to a nested bundle. */
  private lookupIn(group: Group, inputs: Tree): Lookup {
    return ({ path, locate }) => {
      const [root, name = '', ...rest] = path;
      if (root === 'resources') {
        return new Deferred([[...group.path.flatMap((key) => ['resources', key]), ...path]], locate);
      }
      if (root !== 'inputs') return undefined;
      const input = valueAt(inputs, name);
      const [only, ...others] = input instanceof Deferred ? input.parts : [];
      const isOneReference = Array.isArray(only) && others.length === 0;
      const found = isOneReference ? new Deferred([[...only, ...rest]], locate) : valueAt(input, ...rest);
      if (found !== undefined) return this.bundle.sizeLimit.count(found, locate);
      this.problems.add('invalid_reference', `${formatPath(path)}: there is no such input`, {
        position: locate(),
        hint: input === undefined ? suggest(String(name), Object.keys(inputs)) : undefined,
      });
      return new Deferred([], locate);
    };
  }

  private setCluster(name: string | undefined, position: Position | undefined, group: Group): void {
    const { bundle } = this;
    if (name === undefined) return;
    if (group === bundle.root) bundle.cluster = { name, position };
    else if (name !== bundle.cluster?.name) {
      const message = `this bundle is for the cluster ${name}, but is nested in ${bundle.name}, which is not`;
      this.problems.add('invalid_value', message, { position });
    }
  }

  private add(group: Group, key: string, entry: Tree, chain: string[], locate: Locate): void {
    const form = formOf(key, entry, locate);
    const before = this.problems.size;
    const declared = check(this.bundle.validatorOf(form), entry, this.problems, { path: ['resources', key] }) as
      Tree | undefined;
    if (!declared) return;
    if (form === 'bundle') return this.nest(group, key, declared as Form<'bundle'>, chain);
    if (form === 'file' || form === 'kustomize') return this.addFrom(form, group, key, declared);
    const resource = newResource(this.bundle, { group, path: [...group.path, key], form, declared, locate });
    resource.invalid = this.problems.size > before;
    group.members.set(key, resource);
  }

  private nest(group: Group, key: string, entry: Form<'bundle'>, chain: string[]): void {
    const inner = innerGroup(group, key);
    group.members.set(key, inner);
    if (entry.needs) inner.needs = [...inner.needs, { names: entry.needs, group }];
    const name = literalText(this.bundle, entry.bundle, 'the name of a bundle');
    literalText(this.bundle, entry.with, 'the whole of "with"');
    if (name === undefined) return;
    const allowMissing = entry.with instanceof Deferred;
    const given = isTree(entry.with) ? entry.with : {};
    const position = positionOf(entry, 'bundle');
    this.fill(inner, [...chain, name], { given, allowMissing, position, namespace: entry.namespace });
  }

  /** Adds the objects of a `file` or a `kustomize` entry. The latter's come with `addKustomizations`. */
  private addFrom(form: 'file' | 'kustomize', group: Group, key: string, declared: Tree): void {
    const { bundle, problems } = this;
    const path = literalText(bundle, declared[form], 'the name of a file');
    if (path === undefined) return;
    const position = positionOf(declared, form);
    const shared = mapChildren(declared, (value, name) => (name === form ? undefined : value)) as Tree;
    const add = (objects: Tree[]): void => {
      if (objects.length === 0) throw new ProvisioningError('invalid_value', `${path} holds no object`, { position });
      addObjects(bundle, { group, key, shared, locate: () => position }, objects, objects.length === 1);
    };
    const place = bundle.pathOf(path);
    if (form === 'kustomize') this.kustomizations.push({ folder: place, position, add });
    else add(bundle.request.objects.get(`file ${place}`, () => readObjects(place, problems, position)));
  }

  async addKustomizations(): Promise<void> {
    const { objects } = this.bundle.request;
    for (const { folder, position, add } of this.kustomizations) {
      try {
        add(await objects.get(`kustomize ${folder}`, () => kustomize(folder, position)));
      } catch (error) {
        this.problems.note(error);
      }
    }
  }
}
