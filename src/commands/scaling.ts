import { accessSync, constants, readFileSync } from 'node:fs';
import writeFileAtomic from 'write-file-atomic';
import type { Settings } from '../../schemas/source/settings.js';
import type { TopologySettings } from '../../schemas/source/topology.js';
import { messageOf } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { readSource } from '../config/yaml/source.js';
import { childOf, merge, positionOf } from '../config/yaml/tree.js';
import type { Infra } from '../config/settings/infra.js';
import { withNumber } from '../config/topologies/edit.js';

/** A new number of replicas: first in the loaded settings, and in the file only once the run has started. */
export class Scaling {
  private readonly before: Buffer;
  private after: Buffer | undefined;
  private listedPools: string[] = [];

  constructor(
    private readonly file: string,
    private readonly request: { topology: string; pool: string; replicas: number },
  ) {
    this.before = readFileSync(file);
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
    const text = withNumber(readSource(this.file), ['topologies', name, 'pools', pool, 'replicas'], replicas);
    this.after = encodedLike(this.before, text);
    this.writing(() => accessSync(this.file, constants.W_OK));
  }

  /** All at once or not at all, so that a kill leaves the old file or the new one. */
  commit(): void {
    const { after, before } = this;
    if (!readFileSync(this.file).equals(before)) {
      throw refusal('file_changed', `${this.file} was edited while this command ran`, { hint: 'Run it again.' });
    }
    if (!after || after.equals(before)) return;
    this.writing(() => writeFileAtomic.sync(this.file, after));
  }

  private writing(work: () => void): void {
    try {
      work();
    } catch (error) {
      throw refusal('cannot_edit', `cannot write ${this.file}: ${messageOf(error)}`, { cause: error });
    }
  }
}

/** In the encoding, and with the byte order mark, that the file had. */
function encodedLike(original: Buffer, text: string): Buffer {
  const mark = original.subarray(0, 3).toString('hex');
  if (mark.startsWith('fffe')) return Buffer.from(`\ufeff${text}`, 'utf16le');
  if (mark.startsWith('feff')) return Buffer.from(`\ufeff${text}`, 'utf16le').swap16();
  return Buffer.from(mark === 'efbbbf' ? `\ufeff${text}` : text);
}
