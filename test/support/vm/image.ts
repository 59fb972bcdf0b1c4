import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from '../lab/cache.js';
import { APT_PORT } from '../lab/debian.js';
import { LAB_ADDRESS } from '../lab/namespace.js';

const script = fileURLToPath(new URL('image.sh', import.meta.url));

/** Installing these under emulation would take many minutes. Guests install the others from the lab's repository. */
const BAKED = 'conntrack containerd etcd-client etcd-server iptables nftables openssl postgresql runc tzdata'.split(
  ' ',
);

/** The path of a Debian 13 disk that boots with cloud-init. */
export async function vmImage() {
  const args = [`http://${LAB_ADDRESS}:${APT_PORT}/`, ...BAKED];
  const recipe = [readFileSync(script, 'utf8'), args];
  return `${await cached('vm-image', recipe, (cwd) => execa('sh', [script, ...args], { cwd }))}/image.raw`;
}
