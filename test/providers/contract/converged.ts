import { expect } from 'vitest';
import { NETWORK } from './world.js';

export const settings = { network: NETWORK };

/** A server that takes every step there is. */
export function full(world, { ports = [22], ...more } = {}) {
  return world.spec('db', {
    network_private_ip: '10.0.0.11',
    storages: [{ name: 'data', size_gb: 10 }],
    clusterNames: ['store'],
    firewall: world.sim.constructor.type === 'cloudscale' ? undefined : ports.map((port) => ({ port })),
    ...more,
  });
}

/** The servers are as their settings say, nothing is there twice, and `destroy` leaves only the volumes that it lists. */
export async function expectConverged(world, specs) {
  const account = await world.open({ settings });
  expect(account.all().map(({ state }) => state)).toEqual(specs.map(() => 'running'));
  for (const spec of specs) expect(await account.differences(spec, account.machine(spec.hostname))).toEqual([]);
  const present = await world.sim.leftovers();
  const volumes = specs.flatMap(({ storages = [] }) => storages.map(() => 'volume'));
  expect(present.filter((kind) => /^(server|network|volume)$/.test(kind)).sort()).toEqual([
    'network',
    ...specs.map(() => 'server'),
    ...volumes,
  ]);
  expect(await (await world.destroy({ settings })).keptVolumes()).toHaveLength(volumes.length);
  expect(await world.sim.leftovers()).toEqual(volumes);
}
