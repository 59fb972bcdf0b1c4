import type { AccountSettings } from '../../schemas/source/account.js';
import type { ServerSettings } from '../../schemas/source/server.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { checkCloudServer, type CloudLimits } from '../../src/providers/cloud/check.js';
import { subnetAround } from '../../src/providers/cloud/subnet.js';
import { cloudType } from '../../src/providers/cloud/type.js';
import type { Objection, ProviderType } from '../../src/providers/provider.js';
import { DEFAULT_PLAN, DEFAULT_RANGE, imageNames, isPath, planObjections, ZONE } from './offers.js';
import { DEFAULT_IMAGE } from './pinned-images.js';

const LIMITS: CloudLimits = {
  title: 'QEMU',
  hasFirewall: true,
  hasDefaults: true,
  prefixes: [8, 29],
  reserved: 1,
  volumeGb: [1, Infinity],
  rootGb: 1,
};

const cloud = cloudType(LIMITS, () => import('./cloud.js'));

/** Virtual machines on the operator's own computer. It is a cloud whose API is a folder, and QEMU's monitor. */
const qemuProvider: ProviderType = {
  // An emulated boot takes minutes, and longer when several servers share few cores.
  traits: { ...cloud.traits, hasBalancers: true, runningTimeoutMs: 15 * 60_000 },
  defaults: (account) => ({ zone: ZONE, plan: DEFAULT_PLAN, image: account.base_image ?? DEFAULT_IMAGE }),
  check,
  async open(context) {
    const { qemuBalancers } = await import('./balancers.js');
    return Object.assign(await cloud.open(context), { balancers: qemuBalancers(context) });
  },
};

export default qemuProvider;

function check(server: Partial<ServerSettings>, account: AccountSettings, unknown: string[]): Objection[] {
  if (account.network?.existing !== undefined) {
    return [{ key: 'provider', message: 'QEMU servers cannot join an existing network', hint: 'Give a `range`.' }];
  }
  // There is always a network, and SSH always comes in through 127.0.0.1, whatever `firewall` and `public_ip` say.
  const range = account.network?.range ?? subnetAround([server.network_private_ip ?? '']) ?? DEFAULT_RANGE;
  const objections = checkCloudServer(LIMITS, server, { network: { range } }, [...unknown, 'ssh']);
  const { zone, plan, image = account.base_image } = server;
  objections.push(...unlessOffered('zone', zone, [ZONE], 'QEMU'), ...planObjections(plan));
  if (image !== undefined && !isPath(image))
    objections.push(...unlessOffered('image', image, imageNames(account), 'QEMU'));
  return objections.filter(({ key }) => !unknown.includes(key));
}
