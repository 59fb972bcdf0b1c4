import type { Step } from '../graph/step.js';
import type { Infra, Install, Server } from '../settings/infra.js';
import { allEdgesOf, dependenciesOf } from '../steps/dependencies.js';
import { UNCHANGED } from '../steps/trivial.js';

/**
 * Has each step wait for those of the installs that its own comes after, or with `reverse` before. Installs with no
 * step stay in the graph unseen, so that an order through them holds.
 */
export function inDependencyOrder(infra: Infra, steps: Map<Install, Step>, reverse: boolean): Step[] {
  const dependencies = dependenciesOf(infra, new Map());
  const byInstallId = new Map([...steps].map(([install, step]) => [install.id, step]));
  const idOf = (id: string): string => byInstallId.get(id)?.id ?? `order/${id}`;
  const needs = new Map<string, string[]>([...dependencies.keys()].map((id) => [id, []]));
  const lastOn = new Map<Server, string>();
  for (const [id, edges] of dependencies) {
    const server = infra.installs.get(id)?.server;
    const before = server && lastOn.get(server);
    for (const earlier of [...allEdgesOf(infra, id, edges), ...(before ? [before] : [])]) {
      if (reverse) needs.get(earlier)?.push(idOf(id));
      else needs.get(id)?.push(idOf(earlier));
    }
    if (server) lastOn.set(server, id);
  }
  const ordered = [...needs].map(([id, own]): Step => ({
    ...(byInstallId.get(id) ?? { id: idOf(id), run: () => UNCHANGED }),
    needs: own,
  }));
  return reverse ? ordered.reverse() : ordered;
}
