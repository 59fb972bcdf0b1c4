import { ProvisioningError } from '../../errors/error.js';
import type { MachineSpec, Objection } from '../provider.js';
import { nameOf } from './changes.js';
import { isUnknown } from './check.js';
import type { Cloud, CloudContext } from './cloud.js';
import type { Tools } from './job.js';
import { SharedResources } from './shared.js';

const NETWORK_FAULTS = ['network_differs', 'unknown_network', 'network_full'];

/** Finds what would stop a server from being made, and changes nothing. A replacement asks before it deletes. */
export class Preflight {
  private onlooker: Cloud | undefined;

  constructor(
    private readonly tools: Tools,
    private readonly connect: (context: CloudContext) => Cloud,
  ) {}

  async objections(spec: MachineSpec): Promise<Objection[]> {
    const offered = await this.tools.cloud.objections(spec);
    if (offered.some(({ key }) => key === 'zone')) return offered;
    return [...offered, ...(await this.strandedVolumes(spec)), ...(await this.network(spec))];
  }

  async strandedVolumes({ hostname, zone, storages = [] }: MachineSpec): Promise<Objection[]> {
    if (!zone || storages.length === 0) return [];
    return (await this.tools.inventory.volumes(hostname))
      .filter((volume) => volume.zone !== zone && storages.some(({ name }) => name === nameOf(volume)))
      .map((volume) => ({
        key: 'zone',
        message: `The volume ${nameOf(volume)} of ${hostname} is in ${volume.zone}, and cannot follow it to ${zone}`,
        hint: 'Keep the zone, or give the storage another name to start with an empty one.',
      }));
  }

  /** Goes the way that a creation would, up to the first thing that it would have to make. */
  private async network({ zone, plan = '', image = '', ...spec }: MachineSpec): Promise<Objection[]> {
    const { context } = this.tools;
    if (!zone || isUnknown(spec.unknown, 'network_private_ip')) return [];
    const { owner, patience, operator } = context;
    this.onlooker ??= this.connect({ ...context, shared: new SharedResources(owner, patience, operator, true) });
    try {
      await this.onlooker.network({ ...spec, zone, plan, image });
      return [];
    } catch (error) {
      if (!(error instanceof ProvisioningError)) throw error;
      if (error.code === 'not_made_yet') return [];
      if (!NETWORK_FAULTS.includes(error.code)) throw error;
      return [{ key: 'zone', message: error.message, hint: error.hint }];
    }
  }
}
