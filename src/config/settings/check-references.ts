import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { positionOf } from '../yaml/tree.js';
import { referencesIn } from '../references/deferred.js';
import { serverStepId, type Infra } from './infra.js';
import { targetOf } from './target.js';
import { serverReferences, variablesOf } from './variables.js';

/** Every reference and every `needs` must point to something that the settings have. */
export function checkReferences(infra: Infra, problems: Problems): void {
  for (const reference of [...infra.accounts.values()].flatMap((account) => referencesIn(account.settings))) {
    const target = problems.attempt(() => targetOf(infra, reference));
    if (!target || target.kind === 'env' || target.kind === 'secret') continue;
    problems.add('invalid_reference', 'an account can refer only to env and secrets', { position: reference.locate() });
  }
  const present = [...infra.installs.values()].filter((install) => !install.absent);
  const references = [
    ...[...infra.servers.values()].flatMap(serverReferences),
    ...present.flatMap((install) => referencesIn(variablesOf(install))),
  ];
  for (const reference of references) problems.attempt(() => targetOf(infra, reference));

  const withNeeds = present.filter((install) => install.entry.needs);
  if (withNeeds.length === 0) return;
  const servers = [...infra.servers.values()].filter((server) => !server.absent);
  const ids = new Set([...present.map(({ id }) => id), ...servers.map(({ hostname }) => serverStepId(hostname))]);
  for (const { needs = [] } of withNeeds.map((install) => install.entry)) {
    for (const [index, id] of needs.entries()) {
      if (ids.has(id)) continue;
      problems.add('unknown_step', `there is no step "${id}"`, {
        position: positionOf(needs, index),
        hint: suggest(id, ids),
      });
    }
  }
}
