import type { Problems } from '../../base/errors/problems.js';
import { Refusal } from '../../base/errors/problems.js';
import { positionOf } from '../yaml/tree.js';
import type { Infra, Server } from './infra.js';
import { presentServers, selectServers } from './select.js';

export interface ServerChoice {
  servers?: string[];
  labels?: Record<string, string>;
}

export const isChoice = ({ servers, labels = {} }: ServerChoice): boolean =>
  servers !== undefined || Object.keys(labels).length > 0;

/** The present servers that the keys `servers` and `labels` choose. A selector that matches none is a mistake. */
export function chosenServers(infra: Infra, choice: ServerChoice, problems: Problems): Server[] {
  const { servers = [], labels = {} } = choice;
  // An absent server may still be named, so that removing one is a single edit.
  const absent = [...infra.servers.values()].filter((server) => server.absent);
  const selectors = { servers, labels: Object.entries(labels).map((pair) => pair.join('=')) };
  const position = positionOf(choice, choice.servers ? 'servers' : 'labels');
  try {
    const chosen = selectServers([...presentServers(infra), ...absent], selectors).filter((server) => !server.absent);
    if (chosen.length === 0) problems.add('no_match', 'every server that this chooses is absent', { position });
    return chosen;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    for (const each of error.errors) problems.include(each.with({ position }));
    return [];
  }
}
