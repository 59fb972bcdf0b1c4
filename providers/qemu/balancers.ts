import type { Balancers } from '../../src/providers/balancers.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import { DaemonBalancers } from '../local/balancer/balancers.js';
import { Store } from './store.js';

/** Where a guest finds this machine's 127.0.0.1. */
const HOST_ADDRESS = '192.0.2.2';

/** They are those of `local`, with another way to their targets. */
export function qemuBalancers(context: ProviderContext): Balancers {
  const site = { root: new Store().root, program: 'dist/qemu-balancer.js', addressForServers: HOST_ADDRESS };
  return new DaemonBalancers(context, site);
}
