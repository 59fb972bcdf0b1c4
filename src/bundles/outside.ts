// The values that a bundle takes from outside its files: inputs, the environment, secrets and the infra.
import type { Problems } from '../errors/problems.js';
import { formatPath, valueAt, type Tree } from '../load/tree.js';
import { Deferred, referencesIn, substitute, type Lookup, type Reference } from '../load/references/deferred.js';
import type { Facts } from '../render/values.js';
import { unsetVariable } from '../settings/read.js';
import type { Run, Workspace } from '../steps/run.js';
import { build } from './build.js';
import { isFromInfra, type Bundle } from './bundle.js';

/** What shapes the bundle must be known, except to an offline check. */
export function requireShape(
  { phase, events }: Pick<Run, 'phase' | 'events'>,
  bundle: Bundle,
  problems: Problems,
): void {
  for (const reference of bundle.unknown) {
    const name = formatPath(reference.path);
    if (phase === 'check')
      events.warn(`${name} is not set, so what depends on it in the bundle ${bundle.name} is not checked`);
    else if (reference.path[0] === 'env') problems.include(unsetVariable(reference));
    else if (problems.size === 0) {
      const hint = `Give it with --input ${String(reference.path[1])}=VALUE.`;
      problems.add('missing_input', `the names in the bundle ${bundle.name} depend on ${name}`, {
        position: reference.locate(),
        hint,
      });
    }
  }
}

/** Answers all but the references to resources. Call `unlock` first. */
export function outsideLookup({ values }: Workspace, bundle: Bundle, facts: Facts): Lookup {
  return (reference) => {
    const [root, name, ...rest] = reference.path;
    if (isFromInfra(reference)) return values.resolve(new Deferred([reference.path], reference.locate), facts);
    return root === 'inputs' ? valueAt(bundle.secretInputs.get(String(name)), ...rest) : undefined;
  };
}

/**
 * A missing secret, or one that does not fit where it goes, is found before anything is touched.
 * Returns, by step id, the references to the infra that are still open.
 */
export async function checkSecrets(run: Run, bundle: Bundle, problems: Problems): Promise<[string, Reference[]][]> {
  const open = bundle.resources.filter(({ declared }) =>
    referencesIn(declared).some(({ path }) => path[0] !== 'resources'),
  );
  await run.values.unlock(open.map(({ declared }) => declared));
  const lookup = outsideLookup(run, bundle, { lenient: run.phase === 'check' });
  return open.map((resource) => {
    const filled = substitute(resource.declared, (reference) => problems.attempt(() => lookup(reference)));
    build(bundle, resource, filled as Tree, problems);
    return [resource.id, referencesIn(filled).filter(isFromInfra)];
  });
}
