// The unit that applies one object of a bundle.
import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { referencesIn, type Reference } from '../../config/references/deferred.js';
import { targetOf } from '../../config/settings/target.js';
import { formatPath, type Tree } from '../../config/yaml/tree.js';
import type { StepInfo } from '../../engine/graph/step.js';
import type { Change, Io, Links, Preview, Unit } from '../../engine/unit.js';
import { edgesTo } from '../../packages/dependencies.js';
import { readFacts } from '../../packages/outputs.js';
import type { Context } from '../../planner/context.js';
import { build, type Built } from '../build.js';
import { isChart, isFromInfra, timeoutOf, type Bundle, type Resource } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { describe, keyOf, NAMESPACE, typeOf } from '../kubernetes/object.js';
import { deletesItself } from '../kubernetes/readiness.js';
import { configurationFor, withDigest } from '../rollout.js';
import type { BundleUse } from '../use.js';
import { changedFields, changedPaths, diffOfChange, heldSecrets, withSecretsNoted } from './differences.js';
import { LiveObject, type ObjectChange } from './live-object.js';
import { SelfDeletingJob } from './self-deleting-job.js';
import { fillIn, takesSecrets, type Applied } from './values.js';

/** What the resources of one bundle share during one command. */
export interface BundleState {
  workspace: Context;
  use: BundleUse;
  applied: Applied;
  /** Set once the connection is made. It stays undefined in a plan whose cluster is yet to be installed. */
  api: Api | undefined;
}

export const connectionIdOf = (bundle: Bundle): string => `bundle/${bundle.name}`;

export const resourceInfo = (bundle: Bundle, { path }: Resource): StepInfo => ({
  kind: 'resource',
  name: [bundle.name, ...path].join('/'),
});

export function linksOf({ workspace, use: { bundle } }: BundleState, resource: Resource): Links {
  const fromInfra = referencesIn(resource.declared).filter(isFromInfra);
  const edges = fromInfra.map((reference) => edgesTo(targetOf(workspace.infra, reference)));
  return {
    id: resource.id,
    info: resourceInfo(bundle, resource),
    needs: [connectionIdOf(bundle), ...[...resource.needs].map(({ id }) => id), ...edges.flatMap((edge) => edge.needs)],
    after: edges.flatMap((edge) => edge.after),
  };
}

/** What a plan's digest covers of a resource: its object as loaded, with references for secrets, unless it has real ones. */
export function forDigest({ identity, object }: Resource): string {
  return typeOf(identity) === 'Secret' || heldSecrets(object) ? describe(identity) : JSON.stringify(object);
}

interface Seen {
  wanted: Tree;
  /** Missing while the cluster is yet to be installed. */
  object: LiveObject | undefined;
  /** What its object depends on that is not known yet. */
  unknown: { reference?: Reference; reason: string } | undefined;
}

/**
 * One resource of a bundle. Only the cluster can tell whether an object would change, so the decision is `unknown`
 * until a dry run, or the real one, says more.
 */
export function resourceUnit(state: BundleState, resource: Resource): Unit<Seen> {
  const { workspace, applied, use } = state;
  const { bundle, owner } = use;
  const { identity } = resource;
  const isExternal = resource.form === 'external';
  const needs = [...resource.needs];
  const fromInfra = referencesIn(resource.declared).filter(isFromInfra);

  const built = (filled: Tree): Built & Pick<Seen, 'unknown'> => {
    const problems = new Problems();
    const result = build(bundle, resource, filled, problems);
    problems.throwIfAny();
    applied.set(resource, { wanted: result.object, changes: true });
    const [reference] = referencesIn([filled, result.object]);
    if (reference) return { ...result, unknown: { reference, reason: `it depends on ${formatPath(reference.path)}` } };
    return { ...result, unknown: result.partial ? { reason: "it depends on its target's ports" } : undefined };
  };

  const previewExternal = async (object: LiveObject): Promise<Preview<Change>> => {
    const partsOf = (chart: Resource): Resource[] =>
      [...applied.keys()].filter(({ id }) => id.startsWith(`${chart.id}/`));
    const earlier = needs.flatMap((need) => (isChart(need) ? partsOf(need) : need));
    const maker = earlier.find((need) => need.form !== 'external' && keyOf(need.identity) === keyOf(identity));
    // If another resource makes this object, plan with that one's result, and not with what the cluster has now.
    const made = maker && applied.get(maker);
    try {
      applied.set(resource, made ?? { live: await object.find(false), changes: false });
      return { change: { action: 'none' } };
    } catch (error) {
      const mayAppear = needs.some((need) => applied.get(need)?.changes !== false);
      if (!mayAppear || !hasCode(error, 'missing_object')) throw error;
      return { note: 'it is external, and does not exist yet' };
    }
  };

  const dryRun = async (api: Api, object: LiveObject, wanted: Tree): Promise<ObjectChange> => {
    try {
      return await object.apply(owner, wanted, true);
    } catch (error) {
      // A dry run cannot see the namespace, the kind or the account that an earlier step would make.
      const isEarly = needs.some((need) => applied.get(need)?.changes);
      const lacksSomething =
        hasCode(error, 'missing_namespace', 'unknown_kind') ||
        (hasCode(error, 'kubernetes_forbidden', 'kubernetes_not_found') && /not found/.test(String(error)));
      if (!isEarly || !lacksSomething || (await api.get(identity))) throw error;
      return { action: 'create', before: undefined, after: wanted };
    }
  };

  const preview = async ({ wanted, object, unknown }: Seen): Promise<Preview<Change> & { paths?: string[] }> => {
    const { api } = state;
    if (!api || !object) return { change: { action: isExternal ? 'unknown' : 'create' }, note: unknown?.reason };
    if (isExternal) return previewExternal(object);
    if (unknown) {
      const live = await api.get(identity);
      if (live) owner.requireOwn(live);
      return { change: { action: live ? 'unknown' : 'create' }, note: unknown.reason };
    }
    const found = await dryRun(api, object, wanted);
    const changes = found.action !== 'none';
    // Drop the dry run's result for a new object, since values such as a cluster IP will differ in the real one.
    applied.set(resource, { wanted, live: found.before && found.after, changes });
    const shown = found.before ? found : { ...found, after: wanted };
    const diff = changes && workspace.options.diff ? await diffOfChange(shown, workspace.values) : undefined;
    return { change: { action: found.action }, note: changedFields(found), diff, paths: changedPaths(found) };
  };

  return {
    ...linksOf(state, resource),

    async check() {
      const { unknown } = built(await fillIn(state, resource, { lenient: true }));
      return { action: 'unknown', status: 'planned', reason: unknown?.reason };
    },

    async observe(io: Io) {
      const facts = await readFacts(workspace, fromInfra, io);
      const { object, declared, unknown } = built(await fillIn(state, resource, facts, io));
      const sources = configurationFor(bundle, resource, object).map(
        (source) => applied.get(source)?.live ?? applied.get(source)?.wanted ?? {},
      );
      const noted = takesSecrets(state, resource, facts) ? withSecretsNoted(object) : object;
      const goal = { identity, readyWhen: declared.ready_when, timeoutMs: timeoutOf(resource, declared) };
      const ObjectClass = deletesItself(object) ? SelfDeletingJob : LiveObject;
      return {
        wanted: unknown || isExternal ? object : withDigest(noted, sources),
        object: state.api && new ObjectClass(state.api, goal, io),
        unknown,
      };
    },

    decide: () => ({ action: 'unknown' }),

    async preview(_change, seen) {
      const found = await preview(seen);
      if (found.change?.action === 'none') return found;
      return { ...found, content: [workspace.values.secretsFingerprint(), forDigest(resource), found.paths] };
    },

    async apply(_change, { wanted, object, unknown }) {
      if (unknown || !object) {
        const position = unknown?.reference?.locate() ?? resource.locate();
        throw new ProvisioningError('value_unavailable', `${unknown?.reason}, which is not known`, { position });
      }
      if (isExternal) {
        // Wait for the object if one of its needs may still be making it. Only an unchanged Namespace surely is not.
        const mayAppear = needs.some(
          (need) => applied.get(need)?.changes !== false || typeOf(need.identity) !== NAMESPACE,
        );
        applied.set(resource, { live: await object.awaitReady(await object.find(mayAppear)), changes: false });
        return { action: 'none', status: 'unchanged' };
      }
      const made = await object.apply(owner, wanted, false);
      const changes = made.action !== 'none';
      applied.set(resource, { wanted, live: await object.awaitReady(made.after), changes });
      return { action: made.action, status: changes ? 'changed' : 'unchanged', reason: changedFields(made) };
    },
  };
}
