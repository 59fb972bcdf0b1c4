import type { Bundle } from '../bundles/bundle.js';
import { isKnown } from '../bundles/identities.js';
import { deletingSteps } from '../bundles/live/deleting.js';
import { Leftovers } from '../bundles/live/leftovers.js';
import { reach } from '../bundles/live/destination.js';
import { statusOf, type ResourceStatus } from '../bundles/live/status.js';
import { BundleSteps } from '../bundles/live/steps.js';
import { checkSecrets, outsideLookup, requireShape } from '../bundles/outside.js';
import { NEEDS, render, type Rendering } from '../bundles/render.js';
import { openBundle, useOf, type BundleOptions, type BundleUse } from '../bundles/use.js';
import { refusal, type Problems } from '../errors/problems.js';
import { referencesIn } from '../load/references/deferred.js';
import type { Run } from '../steps/run.js';
import { observeProviders } from './converge.js';
import { execute, type Confirm, type Report } from './execute.js';

export async function renderBundle(
  run: Run,
  name: string,
  options: BundleOptions & { showSecrets?: boolean },
  problems: Problems,
): Promise<Rendering> {
  const bundle = await openBundle(run, name, options, problems);
  requireShape({ ...run, phase: 'apply' }, bundle, problems);
  problems.throwIfAny();
  if (options.showSecrets) await run.values.unlock(bundle.resources.map(({ declared }) => declared));
  const rendering = render(bundle, options.showSecrets ? outsideLookup(run, bundle, {}) : undefined);
  for (const { resource, reference, needs } of rendering.open) {
    const remedy = needs === 'secrets' ? '; --show-secrets renders it' : '';
    run.events.warn(`${resource}: ${reference} ${NEEDS[needs]}, so the reference stands in its place${remedy}`);
  }
  return rendering;
}

/** Checks, plans or applies one bundle, by the run's phase. */
export async function applyBundle(
  run: Run,
  name: string,
  options: BundleOptions & { prune?: boolean },
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const bundle = await openBundle(run, name, options, problems);
  requireShape(run, bundle, problems);
  await checkSecrets(run, bundle, problems);
  const steps = new BundleSteps(run, await locate(run, bundle, options, problems));
  const leftovers = new Leftovers(run, [steps]);
  const pruning = options.prune ? await leftovers.pruning() : [];
  const results = await execute(run, [...steps.converging(), ...pruning], confirm, []);
  if (!options.prune && !run.signal.aborted)
    results.push(...(await run.events.run(await leftovers.unpruned(), run.signal, false)));
  return { phase: run.phase, steps: results };
}

/** Its objects are found by their labels, so it needs only the inputs that say which instance is meant. */
export async function deleteBundle(
  run: Run,
  name: string,
  options: BundleOptions,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const bundle = await openBundle(run, name, { ...options, mayLackInputs: true }, problems);
  const use = await locate(run, bundle, options, problems);
  if (run.phase !== 'check') requireInstance(use);
  for (const input of Object.keys(options.inputs ?? {}).filter((each) => use.renaming.includes(`inputs.${each}`))) {
    run.events.warn(`--input ${input} names no instance, so the objects of any other value of it are deleted too`);
  }
  return { phase: run.phase, steps: await execute(run, await deletingSteps(run, [use]), confirm, []) };
}

/** The instance in the settings is known by its mark. Any other is known only by its values. */
function requireInstance({ bundle, owner }: BundleUse): void {
  const open = [...owner.instance.values()].find((value) => !isKnown(value));
  if (open === undefined || owner.isListed) return;
  const [, root, name] = /\$\{\{ (\w+)\.(\w+)/.exec(open) ?? [];
  const message = `which instance of the bundle ${bundle.name} is meant depends on ${root}.${name}`;
  throw root === 'env'
    ? refusal('unset_variable', message, { hint: `Set ${name}.` })
    : refusal('missing_input', message, { hint: `Give it with --input ${name}=VALUE.` });
}

export async function bundleStatus(
  run: Run,
  name: string,
  options: BundleOptions,
  problems: Problems,
): Promise<ResourceStatus[]> {
  const bundle = await openBundle(run, name, { ...options, mayLackInputs: true }, problems);
  requireShape(run, bundle, problems);
  const { owner, destination } = await locate(run, bundle, options, problems);
  return statusOf(bundle, owner, destination && (await reach(run, destination)));
}

/** The last moment to refuse. The providers are asked only if the bundle has to do with servers. */
async function locate(run: Run, bundle: Bundle, options: BundleOptions, problems: Problems): Promise<BundleUse> {
  const use = await useOf(run, bundle, options, problems);
  problems.throwIfAny();
  if (!use.destination && run.phase !== 'check') {
    const message = `the bundle ${bundle.name} is not on a cluster of the infra, so --provider does not move it`;
    throw refusal('usage', message, { hint: 'Name a cluster to try it on with --kubeconfig.' });
  }
  const roots = referencesIn(bundle.resources.map(({ declared }) => declared)).map(({ path }) => path[0]);
  const isOnInfra = use.destination !== undefined && 'cluster' in use.destination;
  if (isOnInfra || roots.includes('servers') || roots.includes('clusters')) await observeProviders(run, problems, []);
  return use;
}
