import type { Problems } from '../../base/errors/problems.js';
import { positionOf, valueAt } from '../yaml/tree.js';
import { loadSchemaCompiler } from '../yaml/user-schema.js';
import type { InfraDraft } from '../settings/infra.js';
import { prefixOf, type Pool, type Topology } from './pool.js';
import { Topologies } from './topologies.js';
import { readTopology } from './topology.js';
import { STAND_INS } from './variables.js';

/** Turns each topology into ordinary entries of `servers` and `clusters`. `movedTo` is the value of --provider. */
export async function expandTopologies(infra: InfraDraft, problems: Problems, movedTo?: string): Promise<Topologies> {
  const topologies = new Topologies(infra, movedTo);
  const { secrets } = topologies;
  const reading = { infra, problems, unset: infra.unset, secrets, compile: await loadSchemaCompiler() };
  for (const [name, settings] of Object.entries(infra.settings.topologies ?? {})) {
    problems.attempt(() => {
      const topology = readTopology(name, settings, reading);
      checkClusterNames(topology, topologies, infra, problems);
      topologies.all.set(name, topology);
      for (const pool of topology.pools) {
        if (checkPool(pool, topologies, infra, problems, movedTo))
          problems.attempt(() => topologies.expand(pool, reading));
      }
    });
  }
  // Each server of a pool meets the same unset variable.
  const places = infra.unset.map(
    (reference) => [JSON.stringify([reference.path, reference.locate()]), reference] as const,
  );
  infra.unset = [...new Map(places).values()];
  return topologies;
}

function checkPool(
  pool: Pool,
  { pools }: Topologies,
  infra: InfraDraft,
  problems: Problems,
  movedTo?: string,
): boolean {
  const { topology, name, account, providerType, usedAt } = pool;
  const position = usedAt?.source.positionAt(usedAt.keyOffset);
  const other = pools.get(prefixOf(pool));
  if (other) {
    problems.add('duplicate', `two pools would name their servers ${prefixOf(pool)}N`, {
      position,
      related: other.usedAt && [other.usedAt.source.positionAt(other.usedAt.keyOffset)],
      hint: 'Rename one of them.',
    });
    return false;
  }
  if (movedTo !== undefined) return true;
  if (providerType === 'static') {
    problems.add('invalid_server', `the pool ${name} of ${topology.name} is on a provider that creates no servers`, {
      position,
      hint: 'List static servers under `servers`.',
    });
    return false;
  }
  const hasNetwork = STAND_INS.includes(providerType) || valueAt(infra.settings.providers, account, 'network');
  const warning = `the class ${topology.class.name} needs a private network: give providers.${account} a "network"`;
  if (topology.class.definition.private_network && !hasNetwork && !infra.warnings.includes(warning))
    infra.warnings.push(warning);
  return true;
}

function checkClusterNames(
  topology: Topology,
  { all }: Topologies,
  { settings }: InfraDraft,
  problems: Problems,
): void {
  for (const name of Object.keys(topology.clusters)) {
    const other = [...all.values()].find(({ clusters }) => Object.hasOwn(clusters, name));
    const first = other && positionOf(settings.topologies, other.name, 'key');
    if (!other) continue;
    problems.add('duplicate', `the topologies ${other.name} and ${topology.name} would both have a cluster ${name}`, {
      position: positionOf(settings.topologies, topology.name, 'key'),
      related: first && [first],
      hint: 'Rename one of them.',
    });
  }
}
