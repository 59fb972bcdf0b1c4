// The unit of a chart. It renders the chart, and its parts then apply the objects and run the hooks.
import { ProvisioningError } from '../../base/errors/error.js';
import { list } from '../../base/text/words.js';
import type { Reference } from '../../config/references/deferred.js';
import { formatPath } from '../../config/yaml/tree.js';
import { junction, readingUnit, workUnit } from '../../engine/simple-units.js';
import type { Io, Links, Unit } from '../../engine/unit.js';
import { timeoutOf, type Resource } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { DEFINITION, describe, groupOf, NAMESPACE, typeOf } from '../kubernetes/object.js';
import { POD_KINDS } from '../kubernetes/pods.js';
import { heldSecrets } from '../live/differences.js';
import { LiveObject } from '../live/live-object.js';
import { forDigest, linksOf, resourceUnit, type BundleState } from '../live/resource-unit.js';
import { hooksFor, runHooks } from './hooks.js';
import type { LiveChart, Rendered } from './live-chart.js';
import { recordObject, type ChartRecord } from './record.js';

export function chartUnit(state: BundleState, chart: LiveChart): Unit<Rendered | Reference> {
  const { workspace, applied } = state;
  const { resource } = chart;
  return {
    ...linksOf(state, resource),
    observe(io) {
      applied.set(resource, { changes: true });
      return chart.render(io);
    },
    decide(seen) {
      if (!('contents' in seen)) return { action: 'unknown' };
      if (seen.stored.installed === undefined) return { action: 'create' };
      return { action: seen.stored.installed === seen.revision ? 'none' : 'update' };
    },
    describe: (_change, seen) => ('contents' in seen ? undefined : `it depends on ${formatPath(seen.path)}`),
    preview(_change, seen) {
      const hooks = 'contents' in seen ? seen.contents.hooks.flatMap(({ resources }) => resources) : [];
      // A hook with a random name counts as holding a secret, and so its name is left out.
      return {
        content: [
          workspace.values.secretsFingerprint(),
          JSON.stringify(resource.declared),
          hooks.map((hook) => (heldSecrets(hook.object) ? hook.identity.kind : forDigest(hook))),
        ],
      };
    },
    apply(_change, seen) {
      if ('contents' in seen) return;
      const message = `it depends on ${formatPath(seen.path)}, which is not known`;
      throw new ProvisioningError('value_unavailable', message, { position: seen.locate() });
    },
    parts: () => (chart.rendered ? partsOf(state, resource, chart.rendered) : []),
  };
}

/** Namespaces go first. Then come the record, the definitions, the hooks before, the other objects, and the hooks after. */
function partsOf(state: BundleState, chart: Resource, { contents, revision, stored, wanted }: Rendered): Unit[] {
  const { applied, use } = state;
  const { resources } = contents.bundle;
  const links = (name: string, needs: string[], quiet: boolean): Links => ({
    id: `${chart.id}/${name}`,
    info: { kind: 'resource', name: [use.bundle.name, ...chart.path, name].join('/'), quiet },
    needs,
  });
  const save = (name: string, needs: string[], record: ChartRecord, before: ChartRecord): Unit =>
    workUnit(links(name, needs, true), async (io) => {
      if (JSON.stringify(record) === JSON.stringify(before)) return;
      const goal = { identity: chart.identity, timeoutMs: timeoutOf(chart) };
      await new LiveObject(state.api as Api, goal, io).apply(use.owner, recordObject(chart.identity, record), false);
    });
  const hooksUnit = (when: 'pre' | 'post', needs: string[]): Unit => {
    const event = `${when}-${stored.installed === undefined ? 'install' : 'upgrade'}`;
    const hooks =
      stored.installed === revision
        ? []
        : hooksFor(
            event,
            contents.hooks.flatMap((each) => each.resources),
          );
    if (hooks.length === 0) return junction({ id: `${chart.id}/${event}`, needs });
    const run = (io: Io): Promise<void> => runHooks(state.api as Api, use.owner, hooks, io);
    const names = list(
      hooks.map(({ identity }) => describe(identity)),
      3,
    );
    const vet = async (): Promise<void> => {
      const found = await Promise.all(hooks.map(async ({ identity }) => state.api?.get(identity)));
      for (const live of found) if (live) use.owner.requireOwn(live);
    };
    return {
      ...workUnit({ ...links(event, needs, false), intent: 'create' }, run),
      vet,
      describe: () => `runs ${names}`,
    };
  };
  const idsOf = (some: { id: string }[]): string[] => some.map(({ id }) => id);

  const namespaces = resources.filter(({ identity }) => typeOf(identity) === NAMESPACE);
  const definitions = resources.filter(({ identity }) => typeOf(identity) === DEFINITION);
  const rights = resources.filter(({ identity }) => groupOf(identity.apiVersion) === 'rbac.authorization.k8s.io');
  // The random values are saved before any object has them, so that a run which is killed goes on with the same ones.
  const start = save('start', idsOf(namespaces), wanted, stored);
  const before = hooksUnit('pre', [start.id, ...idsOf(definitions)]);
  const objects = resources.map((resource) => {
    // A dry run must know that an earlier step makes the namespace.
    for (const need of chart.needs) resource.needs.add(need);
    const unit = resourceUnit({ ...state, use: { ...use, bundle: contents.bundle } }, resource);
    if (namespaces.includes(resource)) return unit;
    const turn = definitions.includes(resource) ? start : before;
    const more = POD_KINDS.includes(typeOf(resource.identity)) ? idsOf(rights) : [];
    return Object.assign(unit, { needs: [...(unit.needs ?? []), turn.id, ...more] });
  });
  const after = hooksUnit('post', [before.id, ...idsOf(objects)]);
  const end = save('end', [after.id], { ...wanted, installed: revision }, wanted);
  const tally = readingUnit({ id: `${chart.id}/tally`, needs: [end.id] }, () => {
    applied.set(chart, { changes: resources.some((each) => applied.get(each)?.changes) });
  });
  return [start, before, ...objects, after, end, tally];
}
