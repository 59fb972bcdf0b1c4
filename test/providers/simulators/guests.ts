import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { testFolder } from '../../support/folders.js';
import { isRoot } from '../../support/programs.js';
import { sshdCommand, startListening, startSshd } from '../../support/sshd.js';

/** Says that any address is up, unless the home folder has a file `no-address`. */
const IP = '#!/bin/sh\n[ -e "$HOME/no-address" ] || echo "2: eth1 inet $5"\n';

/** With its own /etc/ssh and /run, a guest can replace its host key and leave this machine's alone. */
const OWN_FILES = 'mount --bind "$1" /etc/ssh; mount -t tmpfs guest /run; mkdir /run/sshd; shift; exec "$@"';

/** The private host key that cloud-init would take from this user data. The tests on virtual machines run the real one. */
export function hostKeyIn(userData) {
  const [, key] = /"ed25519_private":\s*("[^"]*")/.exec(userData) ?? [];
  return key && JSON.parse(key);
}

/**
 * Gives each server that `sim` makes a real sshd at its public address, with the host key from its user data.
 * All share the port, login and home folder of the sshd that is returned. A server that is sent no key gets that one's.
 * `guests` maps each address to `{ keyFile, userData, log }`. `optionsFor(order)` gives lines for a guest's sshd_config.
 */
export async function startGuests(sim, { optionsFor = () => [] } = {}) {
  const sshd = await startSshd();
  const folder = testFolder({ 'bin/ip': IP });
  chmodSync(join(folder, 'bin/ip'), 0o755);
  const guests = new Map();
  const started = [];
  onTestFinished(() => Promise.all([sshd.stop(), ...started.map(({ end }) => end())]));

  sim.hostKeys = [sshd.hostKey];
  sim.onCreate = async (order) => {
    const { address, userData, hostKey = hostKeyIn(userData) } = order;
    if (!address || guests.has(address)) return;
    const own = join(folder, address);
    const keyFile = join(own, 'ssh_host_ed25519_key');
    guests.set(address, { keyFile, userData });
    mkdirSync(own);
    writeFileSync(keyFile, hostKey ?? readFileSync(join(sshd.folder, 'host_key')), { mode: 0o600 });
    const options = [`SetEnv HOME=${sshd.home} PATH=${folder}/bin:/usr/bin:/bin`, ...optionsFor(order)];
    if (isRoot) options.push('PidFile /run/sshd.pid');
    const command = sshdCommand({ ...sshd, host: address, folder: own, hostKeyFile: keyFile, options });
    if (isRoot) command.unshift('unshare', '--mount', 'sh', '-ec', OWN_FILES, 'sh', own);
    const guest = await startListening(command);
    guests.get(address).log = guest.log;
    started.push(guest);
  };
  return { ...sshd, guests };
}
