import { isChart, nameOf, type Bundle } from '../bundles/bundle.js';
import { releaseOf } from '../bundles/charts/record.js';
import { isKnown } from '../bundles/identities.js';
import { deletionUnits, leftOverUnits } from '../bundles/live/deleting.js';
import { reach } from '../bundles/live/destination.js';
import { statusOf } from '../bundles/live/status.js';
import { BundleUnits } from '../bundles/live/units.js';
import { checkSecrets, outsideLookup, requireShape } from '../bundles/outside.js';
import { NEEDS, render as renderObjects } from '../bundles/render.js';
import { openBundle, useOf, type BundleOptions, type BundleUse } from '../bundles/use.js';
import { writeFolder } from '../bundles/write-folder.js';
import type { Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems, refusal } from '../base/errors/problems.js';
import type { Workspace } from '../hosts/workspace.js';
import { referencesIn } from '../config/references/deferred.js';
import { askProviders, openContext } from '../planner/context.js';
import { resolvePath } from '../base/text/path.js';
import { oneLine } from '../base/text/printable.js';
import { list } from '../base/text/words.js';
import type { Call, Command } from './call.js';
import { tableResult } from './result.js';
import { isLive } from '../config/settings/target.js';

const optionsOf = (call: Call): BundleOptions => ({ ...call.flags, inputs: call.assignments('input') });

function open(call: Call, workspace: Workspace, { mayLackInputs = false } = {}): Promise<Bundle> {
  return openBundle(workspace, call.args[0] ?? '', { ...optionsOf(call), mayLackInputs }, call.problems);
}

export const render: Command = async (call) => {
  const { showSecrets = false, output } = call.flags;
  // The key of a secrets file may be held by a service.
  const workspace = await call.open({ offline: !showSecrets });
  const bundle = await open(call, workspace);
  requireShape(workspace, bundle, call.problems, true);
  call.problems.throwIfAny();
  if (showSecrets) await workspace.values.unlock(bundle.resources.map(({ declared }) => declared));
  const secrets = showSecrets ? outsideLookup(workspace, bundle, {}) : undefined;
  const rendering = await renderObjects(bundle, secrets, { mayFetch: !call.flags.check, signal: workspace.signal });
  for (const { resource, reference, needs } of rendering.open) {
    const remedy = needs === 'secrets' ? '; --show-secrets renders it' : '';
    workspace.events.warn(`${resource}: ${reference} ${NEEDS[needs]}, so the reference stands in its place${remedy}`);
  }
  if (output === undefined) {
    const items = rendering.objects.map(({ object }) => object);
    return { data: { items }, text: () => (items.length > 0 ? [rendering.yaml.replace(/\n$/, '')] : []) };
  }
  const files = writeFolder(resolvePath('.', output), call.args[0] ?? '', rendering, showSecrets);
  return { data: { items: files.map((file) => ({ file })) }, text: () => files.map(oneLine) };
};

export const apply: Command = async (call) => {
  const { plan, diff, prune } = call.flags;
  const context = openContext(await call.start({}, { readOnly: plan === true || diff === true }), call.options);
  const bundle = await open(call, context);
  requireShape(context, bundle, call.problems);
  await checkSecrets(context, bundle, call.problems);
  const applied = new BundleUnits(context, await locate(call, context, bundle));
  const leftOver = (): Promise<Unit[]> => leftOverUnits(context, [applied], { prune });
  const graph = prune ? { units: [...applied.wanted(), ...(await leftOver())] } : { units: applied.wanted(), leftOver };
  return call.run(context, graph);
};

/** Its objects are found by their labels, so it needs only the inputs that say which instance is meant. */
export const remove: Command = async (call) => {
  const context = openContext(await call.start(), call.options);
  const use = await locate(call, context, await open(call, context, { mayLackInputs: true }));
  if (!context.values.offline) requireInstance(use);
  for (const input of Object.keys(call.assignments('input')).filter((each) =>
    use.renaming.includes(`inputs.${each}`),
  )) {
    context.events.warn(`--input ${input} names no instance, so the objects of any other value of it are deleted too`);
  }
  return call.run(context, { units: await deletionUnits(context, [use]) });
};

export const status: Command = async (call) => {
  const workspace = await call.open();
  const bundle = await open(call, workspace, { mayLackInputs: true });
  requireShape(workspace, bundle, call.problems);
  const { owner, destination } = await locate(call, workspace, bundle);
  const found = await statusOf(bundle, owner, destination && (await reach(workspace, destination)));
  const items = found.map(({ resource, state, reason }) => {
    const { identity } = resource;
    const { kind, name } = isChart(resource) ? { kind: 'Chart', name: releaseOf(identity) } : identity;
    const { namespace = null } = identity;
    const masked = reason === undefined ? null : workspace.events.masker.text(reason);
    return { id: resource.id, resource: nameOf(resource), kind, name, state, namespace, reason: masked };
  });
  const unready = items.filter(({ state }) => state !== 'ready').map(({ resource }) => resource);
  const error = new ProvisioningError('not_ready', `${list(unready)} ${unready.length === 1 ? 'is' : 'are'} not ready`);
  return {
    ...tableResult(items, { RESOURCE: 'resource', KIND: 'kind', STATE: 'state', REASON: ({ reason }) => reason ?? '' }),
    failures: unready.length > 0 ? [{ error }] : [],
  };
};

/** For `status`: names the resources of a bundle in the settings that are applied, and not ready. */
export async function whyUnready(workspace: Workspace, name: string): Promise<ProvisioningError | undefined> {
  const problems = new Problems();
  const bundle = await openBundle(workspace, name, { mayLackInputs: true }, problems);
  requireShape(workspace, bundle, problems);
  const { owner, destination } = await useOf(workspace, bundle, {}, problems);
  problems.throwIfAny();
  const found = await statusOf(bundle, owner, destination && (await reach(workspace, destination)));
  const unready = found.filter(({ state }) => state !== 'ready' && state !== 'blocked');
  if (unready.length === 0) return undefined;
  const reasons = unready.map(
    ({ resource, reason }) => `${nameOf(resource)} is not ready${reason ? ` (${reason})` : ''}`,
  );
  return new ProvisioningError('not_ready', list(reasons, 2));
}

/** The instance in the settings is known by its mark. Any other is known only by its values. */
function requireInstance({ bundle, owner }: BundleUse): void {
  const unknown = [...owner.instance.values()].find((value) => !isKnown(value));
  if (unknown === undefined || owner.isListed) return;
  const [, root, name] = /\$\{\{ (\w+)\.(\w+)/.exec(unknown) ?? [];
  const message = `which instance of the bundle ${bundle.name} is meant depends on ${root}.${name}`;
  if (root === 'env') throw refusal('unset_variable', message, { hint: `Set ${name}.` });
  throw refusal('missing_input', message, { hint: `Give it with --input ${name}=VALUE.` });
}

/** Finds the bundle's cluster, and throws the mistakes found so far. The providers are asked only if it has to do with servers. */
async function locate(call: Call, workspace: Workspace, bundle: Bundle): Promise<BundleUse> {
  const use = await useOf(workspace, bundle, optionsOf(call), call.problems);
  call.problems.throwIfAny();
  if (!use.destination && !workspace.values.offline) {
    const message = `the bundle ${bundle.name} is not on a cluster of the infra, so --provider does not move it`;
    throw refusal('usage', message, { hint: 'Name a cluster to try it on with --kubeconfig.' });
  }
  const references = referencesIn(bundle.resources.map(({ declared }) => declared));
  if (use.destination?.cluster || references.some(isLive)) await askProviders(workspace, call.problems);
  return use;
}
