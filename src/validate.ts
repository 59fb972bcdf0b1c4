import { join } from 'node:path';
import type { Problems } from './errors/problems.js';
import { groupBy } from './group.js';
import { yamlNamesIn } from './load/file.js';
import { formatPath } from './load/tree.js';
import { referencesIn } from './load/references/deferred.js';
import { serverStepId } from './settings/infra.js';
import { serverReferences } from './settings/variables.js';
import type { Run } from './steps/run.js';
import { checkUnlistedBundles, listedBundles } from './operations/bundle-hook.js';
import { checkOffline } from './operations/preflight.js';
import { presentInstalls, presentServers, selectServers, type Selectors } from './operations/select.js';

export interface Validation {
  servers: number;
  installs: number;
  /** Values that are not at hand, and the steps that could not be checked in full without them. */
  unknown: { value: string; steps: string[] }[];
}

export async function validateInfra(run: Run, selectors: Selectors, problems: Problems): Promise<Validation> {
  const servers = problems.attempt(() => selectServers(presentServers(run), selectors)) ?? [];
  const installs = presentInstalls(servers);
  run.named = new Set(installs);
  const checked = await checkOffline(run, { servers, installs, thorough: true }, problems);
  const bundles = await listedBundles(run, selectors, 'apply', problems);
  await checkUnlistedBundles(run, selectors, problems);
  const hasWorkflows = yamlNamesIn(join(run.infra.folder, 'workflows')).length > 0;
  const openInWorkflows = hasWorkflows ? await (await import('./workflows/load.js')).checkWorkflows(run, problems) : [];
  problems.throwIfAny();

  const unknown: { value: string; step: string }[] = [];
  const note = (value: string, step: string): number => unknown.push({ value, step });
  for (const [{ id }, { vars }] of checked) for (const { path } of referencesIn(vars)) note(formatPath(path), id);
  for (const [id, references] of bundles?.open ?? []) for (const { path } of references) note(formatPath(path), id);
  for (const server of servers) {
    const references = [...serverReferences(server), ...referencesIn(server.account.settings)];
    for (const { path } of references.filter((each) => each.path[0] === 'env'))
      note(formatPath(path), serverStepId(server.hostname));
  }
  for (const [value, step] of openInWorkflows) note(value, step);
  return {
    servers: servers.length,
    installs: installs.length,
    unknown: [...groupBy(unknown, ({ value }) => value)].map(([value, uses]) => ({
      value,
      steps: uses.map(({ step }) => step),
    })),
  };
}
