import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { packagePath } from '../../src/base/package-root.js';
import { poll } from '../../src/base/retry.js';
import { list } from '../../src/base/text/words.js';
import type { CloudContext, CloudSpec, Network } from '../../src/providers/cloud/cloud.js';
import { expectRange } from '../../src/providers/cloud/networks.js';
import { freeFor, isHostIn, subnetAround } from '../../src/providers/cloud/subnet.js';
import { isListening, openSocket } from './monitor.js';
import { DEFAULT_RANGE } from './offers.js';
import type { Store, Stored } from './store.js';

const SWITCH_POLL = { firstMs: 20, longestMs: 200, timeoutMs: 60_000 };

/** An account always has one private network. Nothing but its own servers is on it, so any range will do. */
export class Networks {
  constructor(
    private readonly store: Store,
    private readonly context: CloudContext,
  ) {}

  async provide({ network_private_ip: address }: CloudSpec): Promise<Network> {
    const { owner, shared, settings, declared } = this.context;
    const written = settings.network?.range;
    const fixed = declared.flatMap(({ privateIp }) => privateIp || []);
    const range = written ?? (fixed.length > 0 ? subnetAround(fixed) : DEFAULT_RANGE);
    if (!range) {
      const hint = 'The servers of an account share one network. Give them addresses in one range.';
      throw new ProvisioningError('network_differs', `No network holds ${list(fixed)}`, { hint });
    }
    const network = await shared.once({
      title: 'private network',
      find: async () => shared.own(await this.store.list('network')),
      make: () => this.store.make('network', { identity: owner.name(), labels: owner.labels() }, () => ({ range })),
    });
    if (written) expectRange(network.range, written);
    if (address && !isHostIn(network.range, address)) {
      const hint = 'A range cannot change while the network exists. `destroy` removes it.';
      throw new ProvisioningError('network_differs', `${address} is outside the network ${network.range}`, { hint });
    }
    return network;
  }

  /** An address that none of the network's servers has. A hostname mostly gets the same one each time. */
  async freeAddress({ id, range = '' }: Network, hostname: string): Promise<string> {
    const taken = (await this.store.list('server')).filter(({ networkId }) => networkId === id);
    const address = freeFor(hostname, range, new Set(taken.map((server) => server.address)));
    if (!address) throw new ProvisioningError('network_full', `${range} has no address left for ${hostname}`);
    return address;
  }

  /** Starts the network's switch, unless it runs. */
  async keepUp(id: string): Promise<void> {
    const socket = this.store.path(id, 'switch');
    if (await isListening(socket)) return;
    const args = [packagePath('dist/qemu-switch.js'), this.store.root, id];
    spawn(process.execPath, args, { cwd: '/', detached: true, env: {}, stdio: 'ignore' }).unref();
    if (await poll(() => isListening(socket), SWITCH_POLL)) return;
    throw new ProvisioningError('network_unusable', `The switch of the private network does not listen on ${socket}`);
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('network', await this.store.list('network'), (network) => this.remove(network));
    await this.store.sweep();
  }

  /** The switch ends when its folder is gone, and that closes this connection. */
  private async remove({ id }: Stored<'network'>): Promise<void> {
    const connection = await openSocket(this.store.path(id, 'switch'));
    const ended = connection && once(connection.resume(), 'close').catch(() => undefined);
    await this.store.remove(id);
    await ended;
  }
}
