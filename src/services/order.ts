import type { Step } from '../graph/step.js';
import type { Infra, Install, Server } from '../settings/infra.js';
import { allEdgesOf, dependenciesOf } from '../steps/dependencies.js';

/**
 * Has each step wait for those of the installs that its own comes after, or with `reverse` before. Installs with no
 * step stay in the graph unseen, so that an order through them holds.
 */
export function inDependencyOrder(infra: Infra, steps: Map<Install, Step>, reverse: boolean): Step[] {
  const dependencies = dependenciesOf(infra, new Map());
  const stepOf = (id: string): Step | undefined => [infra.installs.get(id)].map((each) => each && steps.get(each))[0];
  const idOf = (id: string): string => stepOf(id)?.id ?? `order/${id}`;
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
    ...(stepOf(id) ?? { id: idOf(id), run: () => ({ action: 'none', status: 'unchanged' }) }),
    needs: own,
  }));
  return reverse ? ordered.reverse() : ordered;
}
