// Checks that a network found at a cloud is the one that the settings ask for.
import { ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';

/** The network whose name or id is `wanted`, the value of `network.existing`. */
export function existingNetwork<Item extends { id: string; name: string }>(wanted: string, networks: Item[]): Item {
  const matches = networks.filter(({ id, name }) => wanted === name || wanted === id);
  const names = networks.map(({ name }) => name);
  return onlyMatch(wanted, matches, suggest(wanted, names));
}

export function onlyMatch<Item>(name: string, [match, second]: Item[], hint?: string): Item {
  if (!match) throw new ProvisioningError('unknown_network', `There is no network "${name}"`, { hint });
  if (!second) return match;
  throw new ProvisioningError('unknown_network', `More than one network is named "${name}"`, { hint: 'Give its id.' });
}

export function expectRange(actual: string | undefined, wanted: string): void {
  if (actual === wanted) return;
  const message = `The network has the range ${actual}, and the settings say ${wanted}`;
  const hint = 'A range cannot change while the network exists. `destroy` removes it.';
  throw new ProvisioningError('network_differs', message, { hint });
}

export function expectZone(actual: string, wanted: string): void {
  if (actual === wanted) return;
  const hint = 'Put the servers of another zone on an account of their own.';
  throw new ProvisioningError('network_differs', `The network is in ${actual}, and does not reach ${wanted}`, { hint });
}
