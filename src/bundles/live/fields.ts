// The fields for which a plain server-side apply gives a wrong result: those that a controller fills in, and those
// that stay although the object no longer has them.
import { parseJson } from '../../base/text/json.js';
import { asText } from '../../config/references/deferred.js';
import { childOf, entriesOf, mapChildren, merge, valueAt, type Key, type Tree } from '../../config/yaml/tree.js';
import { FIELD_MANAGER, type Api } from '../kubernetes/api.js';
import { identityOf, listAt, textAt, treeAt, typeOf } from '../kubernetes/object.js';

const AUTOSCALERS = {
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  plural: 'horizontalpodautoscalers',
  namespaced: true,
};
const STRATEGY_KEYS: Record<string, string> = { 'Deployment.apps': 'strategy', 'StatefulSet.apps': 'updateStrategy' };

const managersOf = (live: Tree | undefined): Tree[] => listAt(live, 'metadata', 'managedFields');
const isOurs = ({ manager, operation }: Tree): boolean => manager === FIELD_MANAGER && operation === 'Apply';
const isController = (entry: Tree): boolean => !isOurs(entry) && !String(entry.manager).startsWith('kubectl');

/** A copy without the field at `path`. */
function without(value: unknown, [first, ...rest]: Key[]): Tree {
  return mapChildren(value, (child, key) => {
    if (key !== first) return child;
    return rest.length > 0 ? without(child, rest) : undefined;
  }) as Tree;
}

/** Moves a Secret's `stringData` into `data`. The cluster does so too, but then never removes those keys. */
export function withEncodedData(object: Tree): Tree {
  if (typeOf(identityOf(object)) !== 'Secret' || !('stringData' in object)) return object;
  const data = mapChildren(treeAt(object, 'stringData'), (text) => Buffer.from(asText(text)).toString('base64'));
  return merge(without(object, ['stringData']), { data });
}

/** Leaves out what is a controller's to set. Each apply would otherwise undo its work. */
export async function withoutControlledFields(api: Api, wanted: Tree, live: Tree | undefined): Promise<Tree> {
  let object = wanted;
  if (object.kind === 'ClusterRole' && object.aggregationRule) object = without(object, ['rules']);
  const ours = managersOf(live).find(isOurs)?.fieldsV1;
  const controllers = managersOf(live).filter(isController);
  for (const { fieldsV1 } of controllers) object = withoutPlaceholders(object, fieldsV1, ours) as Tree;
  // An autoscaler leaves a workload with no replicas alone, so 0 is how to stop one.
  const wasScaled =
    controllers.some(({ subresource }) => subresource === 'scale') && valueAt(object, 'spec', 'replicas');
  return wasScaled && (await hasAutoscaler(api, object)) ? without(object, ['spec', 'replicas']) : object;
}

/** Drops each empty value whose field the controller manages, and this tool does not. `Cg==` is an empty certificate. */
function withoutPlaceholders(value: unknown, theirs: unknown, ours: unknown): unknown {
  return mapChildren(value, (child, key) => {
    const managed = fieldsAt(theirs, key, child);
    if (managed === undefined) return child;
    const own = fieldsAt(ours, key, child);
    const isEmpty = child === '' || child === 'Cg==' || child === null || (Array.isArray(child) && child.length === 0);
    return isEmpty && own === undefined ? undefined : withoutPlaceholders(child, managed, own);
  });
}

/** The part of a set of managed fields that is about one child. An item of a list is named there by some of its keys. */
function fieldsAt(fields: unknown, key: Key, child: unknown): unknown {
  if (typeof key === 'string') return childOf(fields, `f:${key}`);
  const namesChild = (name: string): boolean =>
    name.startsWith('k:') &&
    entriesOf(parseJson(name.slice(2))).every(([each, value]) => childOf(child, each) === value);
  return entriesOf(fields).find(([name]) => namesChild(String(name)))?.[1];
}

async function hasAutoscaler(api: Api, workload: Tree): Promise<boolean> {
  const { kind, name, namespace } = identityOf(workload);
  const targets = (await api.list(AUTOSCALERS, { namespace })).map((each) => treeAt(each, 'spec', 'scaleTargetRef'));
  return targets.some((target) => target.kind === kind && target.name === name);
}

/** The fields of the live object that must go, but that an apply leaves, since this tool does not manage them. */
function strayFields(wanted: Tree, live: Tree): string[][] {
  // A workload keeps the defaults of a rolling update, and then refuses any other strategy.
  const key = STRATEGY_KEYS[typeOf(identityOf(wanted))];
  if (key !== undefined) {
    const isRolling = (textAt(wanted, 'spec', key, 'type') ?? 'RollingUpdate') === 'RollingUpdate';
    return !isRolling && valueAt(live, 'spec', key, 'rollingUpdate') ? [['spec', key, 'rollingUpdate']] : [];
  }
  // The first release sent `stringData` as it was written.
  const sent = Object.keys(treeAt(managersOf(live).find(isOurs), 'fieldsV1', 'f:stringData'));
  const names = sent.filter((name) => name.startsWith('f:')).map((name) => name.slice(2));
  return names.filter((name) => valueAt(wanted, 'data', name) === undefined).map((name) => ['data', name]);
}

/** Applies an object, and removes its stray fields in the same write. Returns the result. */
export async function applyWithoutStrays(
  api: Api,
  wanted: Tree,
  live: Tree | undefined,
  isDryRun: boolean,
): Promise<Tree> {
  const identity = identityOf(wanted);
  const strays = live ? strayFields(wanted, live) : [];
  if (!live || strays.length === 0) return api.apply(identity, wanted, live, isDryRun);
  if (!isDryRun) return api.apply(identity, wanted, await api.setManagers(live, takingOver(live, strays)), false);
  // A dry run cannot take fields over. It goes without the new strategy, and its result is corrected.
  const key = STRATEGY_KEYS[typeOf(identity)];
  const tried = await api.apply(identity, key ? without(wanted, ['spec', key]) : wanted, live, true);
  return strays.reduce(without, key ? merge(tried, { spec: { [key]: valueAt(wanted, 'spec', key) } }) : tried);
}

/** The object's managers, changed so that this tool alone has these fields. An apply without them then removes them. */
function takingOver(live: Tree, paths: string[][]): Tree[] {
  const managers = managersOf(live);
  const fieldPaths = paths.map((path) => ['fieldsV1', ...path.map((key) => `f:${key}`)]);
  const taken = fieldPaths.map((path) => path.reduceRight((inner: Tree, key) => ({ [key]: inner }), { '.': {} }));
  const first = { manager: FIELD_MANAGER, operation: 'Apply', apiVersion: live.apiVersion, fieldsType: 'FieldsV1' };
  const others = managers.filter((entry) => !isOurs(entry)).map((entry) => fieldPaths.reduce(without, entry));
  return [merge(managers.find(isOurs) ?? first, ...taken), ...others];
}
