import { isIPv4 } from 'node:net';
import type { AccountSettings } from '../../schemas/source/account.js';
import type { ServerSettings } from '../../schemas/source/server.js';
import type { Objection, ProviderType } from '../../src/providers/provider.js';
import { isHostIn, subnetOf } from '../../src/providers/cloud/subnet.js';
import { ContainerProvider } from './provider.js';

const LONGEST_HOSTNAME = 64;
const LOGIN = /^[A-Za-z_][\w.-]{0,31}$/;
const MOUNT_PATH = /^\/[^:\n]+$/;

/** Servers that are Podman or Docker containers, with systemd and sshd. */
const containerProvider: ProviderType = {
  traits: { ownsServers: true, needsOperatorKey: true, hasBalancers: true },
  check,
  open: (context) => new ContainerProvider(context),
};

export default containerProvider;

function check(server: Partial<ServerSettings>, account: AccountSettings): Objection[] {
  const objections: Objection[] = [];
  const object = (key: Objection['key'], message: string): void => {
    objections.push({ key, message });
  };
  const { hostname = '', network_private_ip: address, ssh, storages = [] } = server;
  const rangeText = account.network?.range ?? '';

  if (hostname.length > LONGEST_HOSTNAME) {
    object('hostname', `A container's hostname has at most ${LONGEST_HOSTNAME} characters`);
  }
  if (address && !isIPv4(address)) {
    object('network_private_ip', `A container server needs an IPv4 address, not ${address}`);
  } else if (address && subnetOf(rangeText) && !isHostIn(rangeText, address)) {
    object('network_private_ip', `${address} is not a server's address in the account's network, ${rangeText}`);
  }
  if (ssh?.user && !LOGIN.test(ssh.user)) object('ssh', `A container server cannot have a login named ${ssh.user}`);
  for (const { name, mount_path: path } of storages) {
    if (path && !MOUNT_PATH.test(path)) {
      object('storages', `The mount_path of ${name} must be an absolute path without a colon, not ${path}`);
    }
  }
  return objections;
}
