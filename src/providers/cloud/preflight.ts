import { ProvisioningError } from '../../base/errors/error.js';
import type { MachineSpec, Objection } from '../provider.js';
import { nameOf } from './changes.js';
import { isUnknown } from './check.js';
import type { Cloud, CloudServer, CloudSpec, Connect, Network } from './cloud.js';
import { expectNoNeedOfNetwork } from './creation.js';
import { hostnameOf } from './inventory.js';
import type { Tools } from './job.js';
import { SharedResources } from './shared.js';

export const NETWORK_FAULTS = ['network_differs', 'unknown_network', 'network_full', 'network_overlaps'];

/** Finds what would stop a server from being made, and changes nothing. A replacement asks before it deletes. */
export class Preflight {
  /** A second client, which looks resources up and never makes one. */
  private readOnlyCloud: Cloud | undefined;

  constructor(
    private readonly tools: Tools,
    private readonly connect: Connect,
  ) {}

  async objections(spec: MachineSpec): Promise<Objection[]> {
    const { cloud, inventory } = this.tools;
    const offered = await cloud.catalogue.objections(spec);
    const { zone, plan = '', image = '' } = spec;
    if (!zone || offered.some(({ key }) => key === 'zone')) return offered;
    const order = { ...spec, zone, plan, image };
    const stranded = await this.strandedVolumes(spec);
    const { network, objections: ofNetwork } = await this.findNetwork(order);
    const objections = [...offered, ...stranded, ...ofNetwork];

    // A failed creation loses nothing. A failed replacement loses the old server, so it gets further checks.
    const predecessor = inventory.known().find((server) => hostnameOf(server) === spec.hostname);
    if (!predecessor) return objections;
    objections.push(...this.takenAddress(spec));
    if (objections.length > 0 || !network || !plan || !image) return objections;
    return (await cloud.tryOrder?.(order, network, predecessor)) ?? [];
  }

  /** Throws if the server cannot get the plan of its settings, so that it is not stopped for nothing. */
  async expectResizable(spec: MachineSpec, { zone }: CloudServer): Promise<void> {
    const objections = await this.tools.cloud.catalogue.objections({ ...spec, zone, image: undefined });
    const objection = objections.find(({ key }) => key === 'plan');
    if (!objection) return;
    const code = objection.soldOut ? 'no_capacity' : 'unknown_plan';
    throw new ProvisioningError(code, objection.message, { hint: objection.hint });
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

  /** A new server cannot take the fixed address of another one that stays. */
  private takenAddress({ hostname, network_private_ip: address }: MachineSpec): Objection[] {
    if (!address) return [];
    const holder = this.tools.inventory.known().find(({ privateIp }) => privateIp === address);
    if (!holder || hostnameOf(holder) === hostname) return [];
    const hint = `Choose a free address, or first delete or replace ${hostnameOf(holder)}.`;
    return [{ key: 'network_private_ip', message: `${address} is still in use by ${hostnameOf(holder)}`, hint }];
  }

  /** Looks the network up as a creation would, and stops at the first resource that would have to be made. */
  private async findNetwork(spec: CloudSpec): Promise<{ network?: Network; objections: Objection[] }> {
    const { context } = this.tools;
    if (isUnknown(spec.unknown, 'network_private_ip')) return { objections: [] };
    const { owner, waiter, operator } = context;
    this.readOnlyCloud ??= this.connect({ ...context, shared: new SharedResources(owner, waiter, operator, true) });
    try {
      const network = await this.readOnlyCloud.networks.provide(spec);
      if (!network) expectNoNeedOfNetwork(spec, context.accountName);
      return { network, objections: [] };
    } catch (error) {
      if (!(error instanceof ProvisioningError)) throw error;
      if (error.code === 'not_made_yet') return { objections: [] };
      if (!NETWORK_FAULTS.includes(error.code)) throw error;
      return { objections: [{ key: 'zone', message: error.message, hint: error.hint }] };
    }
  }
}
