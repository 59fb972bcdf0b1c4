import type { CloudServer, CloudVolume } from '../../src/providers/cloud/cloud.js';
import type { Labelled, Listed } from './api.js';
import { deprecationNotices, type Image, type ServerType } from './offers.js';

export interface RawServer extends Labelled {
  status: string;
  locked: boolean;
  created: string;
  location: { name: string };
  server_type: ServerType;
  image?: Image | null;
  primary_disk_size: number;
  public_net: { ipv4: { ip: string } | null; ipv6?: { ip: string } | null; firewalls?: { id: number }[] };
  private_net: { ip?: string }[];
  volumes?: number[];
  placement_group?: { id: number } | null;
}

export interface RawVolume extends Labelled {
  size: number;
  location: { name: string };
  linux_device: string;
  server?: number | null;
  /** Takes over from `server`. */
  assignee?: { id: number } | null;
}

export interface Server extends CloudServer {
  architecture: string;
  diskGb: number;
  firewallIds: string[];
}

const STATES: Record<string, CloudServer['state']> = {
  running: 'running',
  off: 'stopped',
  deleting: 'deleting',
  unknown: 'unknown',
};

export function toServer(raw: Listed<RawServer>): Server {
  return {
    id: raw.id,
    labels: raw.labels,
    state: STATES[raw.status] ?? 'changing',
    locked: raw.locked,
    zone: raw.location.name,
    plan: raw.server_type.name,
    createdAt: Date.parse(raw.created),
    publicIp: raw.public_net.ipv4?.ip,
    // A server gets a whole /64, and its system takes the first address.
    publicIpv6: raw.public_net.ipv6?.ip.replace(/\/64$/, '1'),
    privateIp: raw.private_net[0]?.ip,
    isPublic: !!raw.public_net.ipv4,
    volumeIds: (raw.volumes ?? []).map(String),
    groupId: raw.placement_group?.id.toString(),
    defaultUser: 'root',
    notices: deprecationNotices(raw.server_type, raw.location.name, raw.image),
    architecture: raw.server_type.architecture,
    diskGb: raw.primary_disk_size,
    firewallIds: (raw.public_net.firewalls ?? []).map(({ id }) => String(id)),
  };
}

export function toVolume(raw: Listed<RawVolume>): CloudVolume {
  const serverId = (raw.assignee?.id ?? raw.server)?.toString();
  return {
    id: raw.id,
    labels: raw.labels,
    zone: raw.location.name,
    sizeGb: raw.size,
    serverId,
    device: raw.linux_device,
  };
}
