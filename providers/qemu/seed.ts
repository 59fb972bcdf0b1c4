// What cloud-init reads at the first boot. QEMU shows the folder to the guest as a small disk: the source NoCloud.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** The card through which a guest reaches the outside. Each has that network to itself, so all can have this address. */
export const OUTER_MAC = '52:54:00:00:00:01';

/** It follows from the address, so that neighbours need not learn a new one when a server is replaced. */
export function privateMac(address: string): string {
  return ['52', '55', ...address.split('.').map((part) => Number(part).toString(16).padStart(2, '0'))].join(':');
}

export interface Seed {
  id: string;
  hostname: string;
  user: string;
  keys: string[];
  userData: string;
  address: string;
  range: string;
}

/** The files are JSON, which is YAML too, so that no value can be mistaken for syntax. */
export async function writeSeed(
  folder: string,
  { id, hostname, user, keys, userData, address, range }: Seed,
): Promise<void> {
  // The user data wins over this.
  const vendorData = {
    manage_etc_hosts: 'localhost',
    ...(user === 'root' ? { disable_root: false } : { user: { name: user } }),
  };
  const ethernets = {
    outer: { match: { macaddress: OUTER_MAC }, dhcp4: true },
    private: { match: { macaddress: privateMac(address) }, addresses: [`${address}/${range.split('/')[1]}`] },
  };
  const files = {
    'meta-data': JSON.stringify({ 'instance-id': id, 'local-hostname': hostname, 'public-keys': keys }),
    'user-data': userData,
    'vendor-data': `#cloud-config\n${JSON.stringify(vendorData)}\n`,
    'network-config': JSON.stringify({ version: 2, ethernets }),
  };
  await mkdir(folder);
  for (const [name, text] of Object.entries(files))
    await writeFile(join(folder, name), text, { mode: 0o600, flush: true });
}
