import { bundleFile, bundleForms } from '#bundle-schemas';
import { existsSync } from 'node:fs';
import type { CommonSettings, FormName } from '../../schemas/source/bundle-forms.js';
import type { Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { Memo } from '../base/memo.js';
import { durationOr } from '../base/text/duration.js';
import { resolvePath } from '../base/text/path.js';
import type { Reference } from '../config/references/deferred.js';
import type { Validator } from '../config/yaml/schema.js';
import type { Tree } from '../config/yaml/tree.js';
import type { SchemaCompiler } from '../config/yaml/user-schema.js';
import type { KindFacts } from './kubernetes/kinds.js';
import type { ObjectRef } from './kubernetes/object.js';
import { BundleSizeLimit } from './size-limit.js';

/** Which bundle to load, and how. */
export interface BundleRequest {
  name: string;
  /** Where a relative path is looked up, in this order. */
  folders: string[];
  inputs: Tree;
  /** Leaves a missing input unknown, where that does no harm. */
  mayLackInputs?: boolean;
  /** Where it was asked for, if in a file. */
  position?: Position;
  read(name: string, validator: Validator, problems: Problems, namedAt: Position | undefined): Tree;
  /** Throws for a reference to the infra that can never have a value. */
  checkReference(reference: Reference): void;
  mask: (secret: string) => void;
  /** The objects of its files and kustomizations. They can be large, and a bundle is read more than once. */
  objects: Memo<Tree[] | Promise<Tree[]>>;
}

const validators = new Memo<Validator>();

/** A bundle with its inputs, checked, and flattened into one list. Nothing here came from a cluster. */
export class Bundle {
  readonly name: string;
  cluster?: { name: string; position: Position | undefined };
  /** The outermost file's inputs, and the namespace and the cluster that it names. These may be references. */
  head: { inputs: Tree; namespace?: unknown; cluster?: unknown } = { inputs: {} };
  readonly root: Group = {
    path: [],
    members: new Map(),
    unreadable: true,
    namespace: 'default',
    labels: {},
    needs: [],
  };
  /** In dependency order, and otherwise in the order written. */
  resources: Resource[] = [];
  /** The resources by `keyOf` their identity. One that the bundle makes wins over an external one. */
  readonly byIdentity = new Map<string, Resource>();
  customKinds: KindFacts[] = [];
  /** The values of secret inputs. Like secrets, they stay references, and are rendered only on request. */
  readonly secretInputs = new Map<string, unknown>();
  /** Unknown inputs and variables in keys that must be known at once. Only an offline check can do without them. */
  readonly unknown: Reference[] = [];
  readonly sizeLimit: BundleSizeLimit;

  constructor(
    readonly request: BundleRequest,
    readonly compile: SchemaCompiler,
  ) {
    this.name = request.name;
    this.sizeLimit = new BundleSizeLimit(request.name);
  }

  /** A file that the bundle names, in the first folder that has it. */
  pathOf(path: string): string {
    const candidates = this.request.folders.map((folder) => resolvePath(folder, path));
    return candidates.find((each) => existsSync(each)) ?? candidates[0]!;
  }

  validatorOf(form: FormName | 'root'): Validator {
    const schema = form === 'root' ? bundleFile : bundleForms[form];
    return validators.get(form, () => this.compile(schema, form, undefined, true));
  }
}

/** One use of a bundle, or a file of several objects. */
export interface Group {
  path: string[];
  members: Map<string, Resource | Group>;
  /** True until its members have been read. If that fails, they stay unknown. */
  unreadable: boolean;
  /** These apply to all of its members, and may be references. */
  namespace: unknown;
  labels: Tree;
  timeout?: unknown;
  needs: { names: string[]; group: Group }[];
}

export interface Resource {
  /** `resource/BUNDLE/PATH`, the id of its step. */
  id: string;
  path: string[];
  /** Where the names that it uses are looked up. */
  group: Group;
  form: Exclude<FormName, 'bundle' | 'file' | 'kustomize'>;
  /** As written, with inputs filled in, and each reference to a resource starting at the outermost bundle. */
  declared: Tree & CommonSettings;
  /** Invalid parts were left out of `declared`. */
  invalid: boolean;
  /** For a chart: that of its record. */
  identity: ObjectRef;
  /** May still hold references. Of an external resource and a chart, only the identity. */
  object: Tree;
  /** Parts of the object are missing, because they are invalid or not known yet. */
  partial: boolean;
  needs: Set<Resource>;
  locate(): Position | undefined;
}

export const isGroup = (member: Resource | Group): member is Group => 'members' in member;

export const isChart = ({ form }: Resource): boolean => form === 'chart';

export function namespacesOf({ resources }: Bundle): string[] {
  return [...new Set(resources.flatMap(({ identity }) => identity.namespace ?? []))];
}

export const nameOf = ({ path }: Resource | Group): string => path.join('.');

export function resourcesIn(member: Resource | Group): Resource[] {
  return isGroup(member) ? [...member.members.values()].flatMap(resourcesIn) : [member];
}

/** Whether a reference points out of the bundle: to env, secrets, servers or clusters. */
export const isFromInfra = ({ path: [root] }: Reference): boolean => root !== 'resources' && root !== 'inputs';

export const DEFAULT_TIMEOUT_MS = 5 * 60_000;

/** How long to wait for a resource or a group. Pass `declared` once the resource's references are resolved. */
export function timeoutOf(member: Resource | Group, declared?: CommonSettings): number {
  const own = isGroup(member) ? [member.timeout] : [(declared ?? member.declared).timeout, member.group.timeout];
  const written = own.find((value) => typeof value === 'string' || typeof value === 'number');
  return durationOr(written, DEFAULT_TIMEOUT_MS);
}
