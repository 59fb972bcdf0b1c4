// The values that a bundle takes from outside its files: inputs, the environment, secrets and the infra.
import type { Problems } from '../base/errors/problems.js';
import { formatPath, valueAt, type Tree } from '../config/yaml/tree.js';
import { Deferred, referencesIn, substitute, type Lookup, type Reference } from '../config/references/deferred.js';
import type { Facts } from '../render/values.js';
import { unsetVariable } from '../config/settings/read.js';
import type { Workspace } from '../hosts/workspace.js';
import { build } from './build.js';
import { isChart, isFromInfra, nameOf, type Bundle, type Resource } from './bundle.js';
import { checkChart } from './charts/offline.js';

/** Reports each unknown input or variable that decides names or structure. An offline check only warns. */
export function requireShape(
  { values, events }: Workspace,
  bundle: Bundle,
  problems: Problems,
  isStrict = !values.offline,
): void {
  for (const reference of bundle.unknown) {
    const name = formatPath(reference.path);
    if (!isStrict) events.warn(`${name} is not set, so what depends on it in the bundle ${bundle.name} is not checked`);
    else if (reference.path[0] === 'env') problems.include(unsetVariable(reference));
    else if (problems.size === 0) {
      const hint = `Give it with --input ${String(reference.path[1])}=VALUE.`;
      const message = `the names in the bundle ${bundle.name} depend on ${name}`;
      problems.add('missing_input', message, { position: reference.locate(), hint });
    }
  }
}

/** Resolves every reference except those to resources. Call `values.unlock` first, so that secrets can be read. */
export function outsideLookup({ values }: Workspace, bundle: Bundle, facts: Facts): Lookup {
  return (reference) => {
    const [root, name, ...rest] = reference.path;
    if (isFromInfra(reference)) return values.resolve(new Deferred([reference.path], reference.locate), facts);
    return root === 'inputs' ? valueAt(bundle.secretInputs.get(String(name)), ...rest) : undefined;
  };
}

/**
 * Builds each resource with its secrets, and renders each chart, so that a mistake is reported before anything is touched.
 * Returns, by step id, the references to the infra that are still open.
 */
export async function checkSecrets(
  workspace: Workspace,
  bundle: Bundle,
  problems: Problems,
): Promise<[string, Reference[]][]> {
  const open = bundle.resources.filter(({ declared }) =>
    referencesIn(declared).some(({ path }) => path[0] !== 'resources'),
  );
  await workspace.values.unlock(open.map(({ declared }) => declared));
  const lookup = outsideLookup(workspace, bundle, { lenient: workspace.values.offline });
  const fill = ({ declared }: Resource): Tree =>
    substitute(declared, (reference) => problems.attempt(() => lookup(reference))) as Tree;
  const fetching = { mayFetch: !workspace.values.offline, signal: workspace.signal };
  for (const chart of bundle.resources.filter(isChart)) {
    const reason = await checkChart(bundle, chart, fill(chart), fetching).catch((error: unknown) =>
      problems.note(error),
    );
    if (reason && workspace.values.offline)
      workspace.events.warn(`the chart ${nameOf(chart)} is not checked: ${reason}`);
  }
  return open.map((resource) => {
    const filled = fill(resource);
    build(bundle, resource, filled, problems);
    return [resource.id, referencesIn(filled).filter(isFromInfra)];
  });
}
