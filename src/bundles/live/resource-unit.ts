import type { Change, Io, Links, Preview, Unit } from '../../engine/unit.js';
import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import type { StepInfo } from '../../engine/graph/step.js';
import type { Api } from '../kubernetes/api.js';
import { describe, keyOf, NAMESPACE, typeOf } from '../kubernetes/object.js';
import { referencesIn, type Reference } from '../../config/references/deferred.js';
import { formatPath, type Tree } from '../../config/yaml/tree.js';
import { build } from '../build.js';
import { timeoutOf, type Bundle, type Resource } from '../bundle.js';
import { configurationFor, withDigest } from '../rollout.js';
import { changedFields, changedPaths, diffOfChange, withSecretsNoted } from './differences.js';
import { LiveObject, type ObjectChange } from './live-object.js';
import { fillIn, fillInOffline, takesSecrets, type BundleState } from './values.js';

export const resourceInfo = (bundle: Bundle, { path }: Resource): StepInfo => ({
  kind: 'resource',
  name: [bundle.name, ...path].join('/'),
});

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
export function resourceUnit(state: BundleState, resource: Resource, links: Links): Unit<Seen> {
  const { workspace, applied, use } = state;
  const { bundle, owner } = use;
  const { identity } = resource;
  const isExternal = resource.form === 'external';

  const built = (filled: Tree): ReturnType<typeof build> & Pick<Seen, 'unknown'> => {
    const problems = new Problems();
    const result = build(bundle, resource, filled, problems);
    problems.throwIfAny();
    applied.set(resource, { wanted: result.object, changes: true });
    const [reference] = referencesIn([filled, result.object]);
    if (reference) return { ...result, unknown: { reference, reason: `it depends on ${formatPath(reference.path)}` } };
    return { ...result, unknown: result.partial ? { reason: "it depends on its target's ports" } : undefined };
  };

  const previewExternal = async (object: LiveObject): Promise<Preview<Change>> => {
    const maker = [...resource.needs].find(
      (need) => need.form !== 'external' && keyOf(need.identity) === keyOf(identity),
    );
    // Those that use it must plan with what another resource will make of it, and not with what the cluster has now.
    const made = maker && applied.get(maker);
    try {
      applied.set(resource, made ?? { live: await object.find(false), changes: false });
      return { change: { action: 'none' } };
    } catch (error) {
      const mayAppear = [...resource.needs].some((need) => applied.get(need)?.changes !== false);
      if (!mayAppear || !hasCode(error, 'missing_object')) throw error;
      return { note: 'it is external, and does not exist yet' };
    }
  };

  const dryRun = async (api: Api, object: LiveObject, wanted: Tree): Promise<ObjectChange> => {
    try {
      return await object.apply(owner, wanted, true);
    } catch (error) {
      // A dry run cannot see the namespace, the kind or the account that an earlier step would make.
      const isEarly = [...resource.needs].some((need) => applied.get(need)?.changes);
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
    // What a dry run makes up for a new object, such as a cluster IP, is not what the real one will get.
    applied.set(resource, { wanted, live: found.before && found.after, changes });
    const diff =
      changes && state.showsDiffs
        ? await diffOfChange(found.before ? found : { ...found, after: wanted }, workspace.values)
        : undefined;
    return { change: { action: found.action }, note: changedFields(found), diff, paths: changedPaths(found) };
  };

  return {
    ...links,

    async check() {
      const { unknown } = built(await fillInOffline(state, resource));
      return { action: 'unknown', status: 'planned', reason: unknown?.reason };
    },

    async observe(io: Io) {
      const { filled, readsSecretOutput } = await fillIn(state, resource, io);
      const { object, declared, unknown } = built(filled);
      const sources = configurationFor(bundle, resource, object).map(
        (source) => applied.get(source)?.live ?? applied.get(source)?.wanted ?? {},
      );
      const holdsSecrets = readsSecretOutput || takesSecrets(state, resource);
      const goal = { identity, readyWhen: declared.ready_when, timeoutMs: timeoutOf(resource, declared) };
      return {
        wanted: unknown || isExternal ? object : withDigest(holdsSecrets ? withSecretsNoted(object) : object, sources),
        object: state.api && new LiveObject(state.api, goal, io),
        unknown,
      };
    },

    decide: () => ({ action: 'unknown' }),

    async preview(_change, seen) {
      const found = await preview(seen);
      if (found.change?.action === 'none') return found;
      // The object as loaded still has references in place of secrets. A Secret's own data is left out.
      const written = typeOf(identity) === 'Secret' ? describe(identity) : JSON.stringify(resource.object);
      return { ...found, content: [workspace.values.secretsFingerprint(), written, found.paths] };
    },

    async apply(_change, { wanted, object, unknown }) {
      if (unknown || !object) {
        const position = unknown?.reference?.locate() ?? resource.locate();
        throw new ProvisioningError('value_unavailable', `${unknown?.reason}, which is not known`, { position });
      }
      if (isExternal) {
        // What it needs may be what makes it, and may still be at that from an earlier run. A Namespace is soon done.
        const mayAppear = [...resource.needs].some(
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
