import type { Settings } from '../../schemas/source/settings.js';
import type { TopologySettings } from '../../schemas/source/topology.js';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { readSource } from '../config/yaml/source.js';
import { childOf, merge, positionOf } from '../config/yaml/tree.js';
import type { Infra } from '../config/settings/infra.js';
import { withValue } from '../config/yaml/edit.js';
import { EditedFile } from './edited-file.js';

/** A new number of replicas: first in the loaded settings, and in the file only once the run has started. */
export class Scaling {
  private readonly file: EditedFile;
  private listedPools: string[] = [];

  constructor(
    file: string,
    private readonly request: { topology: string; pool: string; replicas: number },
  ) {
    this.file = new EditedFile(file);
  }

  amend({ topologies = {} }: Settings): void {
    const { topology: name, pool, replicas } = this.request;
    const topology = childOf(topologies, name) as TopologySettings | undefined;
    if (!topology) return;
    this.listedPools = Object.keys(topology.pools ?? {});
    topologies[name] = merge(topology, { pools: { [pool]: { replicas } } });
  }

  /** Refuses a request that names nothing, or that cannot be written. */
  prepare({ settings, topologies }: Infra): void {
    const { topology: name, pool, replicas } = this.request;
    const written = childOf(settings.topologies, name) as TopologySettings | undefined;
    if (!written) {
      const hint = suggest(name, Object.keys(settings.topologies ?? {}));
      throw refusal('no_match', `there is no topology "${name}"`, { hint });
    }
    const topology = topologies?.all.get(name);
    // It has a mistake, which the run reports.
    if (!topology) return;
    const taken = this.listedPools.map((each) => written.pools?.[each]?.class);
    const known = [
      ...this.listedPools,
      ...Object.keys(topology.class.definition.pools).filter((each) => !taken.includes(each)),
    ];
    if (!known.includes(pool))
      throw refusal('no_match', `the topology ${name} has no pool "${pool}"`, { hint: suggest(pool, known) });
    if (written.state === 'absent')
      throw refusal('usage', `the topology ${name} is marked absent`, { position: positionOf(written, 'state') });
    const path = ['topologies', name, 'pools', pool, 'replicas'];
    this.file.prepare(withValue(readSource(this.file.path), path, replicas));
  }

  commit(): void {
    this.file.commit();
  }
}
