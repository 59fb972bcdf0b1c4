import type { CloudServer, CloudVolume, CloudResource } from '../../src/providers/cloud/cloud.js';
import type { Tagged } from './api.js';

export interface RawServer extends Tagged {
  status: string;
  created_at: string;
  zone: { slug: string };
  flavor: { slug: string };
  image?: { default_username?: string | null } | null;
  /** The root disk is the first. */
  volumes?: { uuid: string; size_gb: number }[];
  interfaces?: { type: string; addresses: { version: number; address: string }[] }[];
  server_groups?: { uuid: string }[];
  ssh_host_keys?: string[] | null;
}

export interface RawVolume extends Tagged {
  zone: { slug: string };
  size_gb: number;
  server_uuids?: string[] | null;
}

export interface Server extends CloudServer {
  root: { id: string; sizeGb: number } | undefined;
}

const STATES: Record<string, CloudServer['state']> = {
  running: 'running',
  stopped: 'stopped',
  changing: 'changing',
  error: 'broken',
};

export function toServer({ interfaces = [], ...raw }: RawServer & CloudResource): Server {
  const [root, ...volumes] = raw.volumes ?? [];
  const addressOn = (side: string, family = 4): string | undefined =>
    interfaces
      .flatMap(({ type, addresses }) => (type === side ? addresses : []))
      .find(({ version }) => version === family)?.address;
  return {
    id: raw.id,
    labels: raw.labels,
    state: STATES[raw.status] ?? 'unknown',
    zone: raw.zone.slug,
    plan: raw.flavor.slug,
    createdAt: Date.parse(raw.created_at),
    publicIp: addressOn('public'),
    publicIpv6: addressOn('public', 6),
    privateIp: addressOn('private'),
    isPublic: interfaces.some(({ type }) => type === 'public'),
    volumeIds: volumes.map(({ uuid }) => uuid),
    groupId: raw.server_groups?.[0]?.uuid,
    defaultUser: raw.image?.default_username ?? undefined,
    hostKeys: raw.ssh_host_keys ?? [],
    root: root && { id: root.uuid, sizeGb: root.size_gb },
  };
}

export function toVolume({ id, labels, zone, size_gb, server_uuids }: RawVolume & CloudResource): CloudVolume {
  // Older compute hosts cut the id in this link to 20 characters.
  const device = `/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_${id}`;
  return { id, labels, zone: zone.slug, sizeGb: size_gb, serverId: server_uuids?.[0], device };
}
