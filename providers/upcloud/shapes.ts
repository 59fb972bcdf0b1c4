import type { CloudServer, CloudVolume } from '../../src/providers/cloud/cloud.js';
import { listed, type Labelled } from './api.js';

interface Disk {
  address: string;
  storage: string;
  storage_size: number | string;
  type?: string;
  boot_disk?: string;
}

export interface Summary extends Labelled {
  state: string;
  zone: string;
  plan: string;
  created?: number;
}

export interface Details extends Summary {
  firewall?: string;
  networking?: {
    interfaces: { interface: { type: string; ip_addresses: { ip_address: { address: string; family: string }[] } }[] };
  };
  storage_devices?: { storage_device: Disk[] };
}

export interface RawVolume extends Labelled {
  zone: string;
  size: number | string;
  servers?: { server: string[] };
}

export interface Server extends CloudServer {
  hasFirewall: boolean;
  root: { id: string; sizeGb: number } | undefined;
  /** Where each volume sits on the bus, by its id. */
  busAddresses: Record<string, string>;
}

const STATES: Record<string, CloudServer['state']> = {
  started: 'running',
  stopped: 'stopped',
  maintenance: 'changing',
};

/** Keeps nothing of the reply but what it names: the rest holds passwords. */
export function toServer(details: Details): Server {
  const { id, labels } = listed(details);
  const interfaces = details.networking?.interfaces.interface ?? [];
  const addressOn = (side: string): string | undefined =>
    interfaces
      .flatMap(({ type, ip_addresses }) => (type === side ? ip_addresses.ip_address : []))
      .find(({ family }) => family === 'IPv4')?.address;
  const disks = (details.storage_devices?.storage_device ?? []).filter(({ type }) => type !== 'cdrom');
  // `boot_disk` is often "0" on all of them.
  const root =
    disks.find((disk) => disk.boot_disk === '1') ?? disks.find((disk) => disk.address === 'virtio:0') ?? disks[0];
  return {
    id,
    labels,
    state: STATES[details.state] ?? 'unknown',
    // `error` is a fault in UpCloud's own service. The server takes no orders, and comes back by itself.
    ...(details.state === 'error' && { locked: true, waitsFor: 'for UpCloud to repair a fault of its own' }),
    zone: details.zone,
    plan: details.plan,
    createdAt: (details.created ?? 0) * 1000,
    publicIp: addressOn('public'),
    privateIp: addressOn('private'),
    isPublic: interfaces.some(({ type }) => type === 'public'),
    volumeIds: disks.filter((disk) => disk !== root).map(({ storage }) => storage),
    defaultUser: 'root',
    hasFirewall: details.firewall === 'on',
    root: root && { id: root.storage, sizeGb: Number(root.storage_size) },
    busAddresses: Object.fromEntries(disks.map(({ storage, address }) => [storage, address])),
  };
}

export function toVolume(raw: RawVolume): CloudVolume {
  const { id, labels } = listed(raw);
  const device = `/dev/disk/by-id/virtio-${id.replaceAll('-', '').slice(0, 20)}`;
  return { id, labels, zone: raw.zone, sizeGb: Number(raw.size), serverId: raw.servers?.server[0], device };
}
