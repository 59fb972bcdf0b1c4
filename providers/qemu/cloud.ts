import { join } from 'node:path';
import pLimit from 'p-limit';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { Memo } from '../../src/base/memo.js';
import { ApiError, tolerate } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { Cloud, CloudContext, CloudServer, NewServer } from '../../src/providers/cloud/cloud.js';
import { Images } from './images.js';
import { diskName, freePort, Machine } from './machine.js';
import { ask } from './monitor.js';
import { Networks } from './networks.js';
import { planObjections, ZONE } from './offers.js';
import { expectQemu, findAccelerator, run, type Accelerator } from './programs.js';
import { writeSeed } from './seed.js';
import { Store, type Stored } from './store.js';

const GB = 2 ** 30;
/** The file takes up only what has been written. */
const DEFAULT_ROOT_GB = 20;
/** A system that still boots misses the power button, so it is pressed again for this long. */
const PRESSING_MS = 30_000;
/** The longest path of a socket on macOS, less the part below the store. */
const LONGEST_ROOT_BYTES = 103 - '/network-0123456789/switch'.length;

export function connect(context: CloudContext): Cloud {
  const { owner, operator, settings, waiter } = context;
  const store = new Store();
  const images = new Images(context);
  const networks = new Networks(store, context);
  const memo = new Memo();
  // One at a time, so that each new server sees the addresses of those before it.
  const creations = pLimit(1);
  const machine = (id: string): Machine => new Machine(store, id);

  const expectUsable = (): Promise<void> =>
    memo.get('usable', async () => {
      await expectQemu();
      if (Buffer.byteLength(store.root) <= LONGEST_ROOT_BYTES) return;
      const hint = 'Set XDG_DATA_HOME to a shorter one.';
      throw new ProvisioningError('invalid_value', `The path ${store.root} is too long for sockets`, { hint });
    });

  const accelerator = (): Promise<Accelerator> =>
    memo.get('accelerator', async () => {
      if (settings.accelerator) return settings.accelerator;
      const found = await findAccelerator();
      if (found.why) operator.warn(`QEMU emulates the processor, since ${found.why}. A boot takes minutes`);
      return found.accelerator;
    });

  async function describe(server: Stored<'server'>, volumes: Stored<'volume'>[]): Promise<CloudServer> {
    const { id, labels, plan, createdAt, address, isPublic } = server;
    return {
      ...{ id, labels, plan, createdAt, isPublic },
      state: (await machine(id).isRunning()) ? 'running' : 'stopped',
      zone: ZONE,
      privateIp: address,
      publicIp: isPublic ? address : undefined,
      volumeIds: volumes.filter(({ serverId }) => serverId === id).map((volume) => volume.id),
      defaultUser: server.user,
      endpoint: { host: '127.0.0.1', port: server.sshPort },
    };
  }

  async function createServer({ spec, labels, keys, network, address: fixed }: NewServer): Promise<string> {
    const { hostname, plan, user = 'root' } = spec;
    const { id: networkId, range = '' } = network!;
    const image = await images.file(spec.image);
    const rootGb = await rootSize(image, spec.root_size_gb);
    const address = fixed ?? (await networks.freeAddress(network!, hostname));
    const others = await store.list('server');
    const sshPort = await freePort(others.map((other) => other.sshPort));
    const holder = others.find((each) => each.networkId === networkId && each.address === address);
    if (holder && holder.hostname !== hostname)
      throw new ApiError('refused', `${address} is in use by ${holder.hostname}`);
    return store.make('server', { identity: owner.name(hostname), labels }, async (folder, id) => {
      // The disk is a whole copy, so that the image can be changed or deleted later.
      await run('qemu-img', ['convert', '-O', 'qcow2', image, join(folder, 'disk.qcow2')]);
      await run('qemu-img', ['resize', '-f', 'qcow2', join(folder, 'disk.qcow2'), `${rootGb}G`]);
      const seed = {
        id,
        hostname,
        user,
        address,
        range,
        keys: keys.map(({ text }) => text),
        userData: spec.user_data ?? '',
      };
      await writeSeed(join(folder, 'seed'), seed);
      const isPublic = spec.public_ip ?? true;
      return {
        hostname,
        plan,
        rootGb,
        user,
        isPublic,
        networkId,
        address,
        createdAt: Date.now(),
        sshPort,
      };
    });
  }

  /** A root disk has the id of its server. QEMU locks the disks of a running server, and so must grow them itself. */
  async function grow(id: string, sizeGb: number): Promise<void> {
    const isRoot = id.startsWith('server-');
    const serverId = isRoot ? id : (await store.get<'volume'>(id)).serverId;
    if (serverId && (await machine(serverId).isRunning())) {
      const node = isRoot ? 'root' : diskName(id);
      await ask(machine(serverId).monitor, 'block_resize', { 'node-name': node, size: sizeGb * GB });
    } else {
      await run('qemu-img', ['resize', '-f', 'qcow2', store.path(id, 'disk.qcow2'), `${sizeGb}G`]);
    }
    await store.update(id, isRoot ? { rootGb: sizeGb } : { sizeGb });
  }

  return {
    pace: { spacingMs: 50, pageSize: Infinity },
    needsStop: [],
    networks,
    catalogue: {
      async objections({ zone, plan, image }) {
        await expectUsable();
        return [...unlessOffered('zone', zone, [ZONE], 'QEMU'), ...planObjections(plan), ...images.objections(image)];
      },
    },

    async servers() {
      const [stored, volumes] = await Promise.all([store.list('server'), store.list('volume')]);
      const servers = await Promise.all(stored.map((server) => describe(server, volumes)));
      // Start the switch again if it was killed, since the servers cannot reach each other without it.
      const running = stored.find(({ labels }, index) => owner.owns(labels) && servers[index]?.state === 'running');
      if (running) await networks.keepUp(running.networkId);
      return servers;
    },

    async findServer(id) {
      const server = (await store.list('server')).find((each) => each.id === id);
      return server && describe(server, await store.list('volume'));
    },

    async createServer(order) {
      await expectUsable();
      return { id: await creations(() => createServer(order)) };
    },

    async start({ id, volumeIds }) {
      await expectUsable();
      await machine(id).start(volumeIds, await accelerator());
    },

    async stop({ id }, force) {
      if (force) return machine(id).cutPower();
      const until = waiter.now() + PRESSING_MS;
      return async () => {
        await tolerate(ask(machine(id).monitor, 'system_powerdown'), 'busy', 'unsure');
        return waiter.now() >= until || !(await machine(id).isRunning());
      };
    },

    // The middleware has shut down a server with volumes. Any other loses its disk anyway.
    async deleteServer({ id }) {
      await store.get(id);
      await machine(id).cutPower();
      await store.remove(id);
    },

    // The image is fetched before the old server goes, since that can fail.
    async tryOrder(spec) {
      try {
        await rootSize(await images.file(spec.image), spec.root_size_gb);
        return [];
      } catch (error) {
        if (!(error instanceof ProvisioningError)) throw error;
        return [{ key: 'image', message: error.message, hint: error.hint }];
      }
    },

    console: ({ id }) => machine(id).console(),
    resize: ({ id }, plan) => store.update<'server'>(id, { plan }),
    setLabels: ({ id }, labels) => store.setLabels(id, labels),
    setName: ({ id }, hostname) => store.update<'server'>(id, { hostname }),
    rootDisk: async ({ id }) => ({ id, sizeGb: (await store.get<'server'>(id)).rootGb }),

    volumes: {
      grow,
      // The middleware detaches only from a stopped server.
      detach: (id) => store.update<'volume'>(id, { serverId: undefined }),
      rename: (id, _name, labels) => store.setLabels(id, labels),
      remove: (id) => store.remove(id),

      async list() {
        const device = (id: string): string => `/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_${diskName(id)}`;
        return (await store.list('volume')).map((volume) => ({ ...volume, zone: ZONE, device: device(volume.id) }));
      },

      create: ({ name, sizeGb, labels }) =>
        store.make('volume', { identity: name, labels }, async (folder) => {
          await run('qemu-img', ['create', '-f', 'qcow2', join(folder, 'disk.qcow2'), `${sizeGb}G`]);
          return { sizeGb };
        }),

      async attach(id, server) {
        if (server.state === 'running') {
          const { node, device } = machine(server.id).volume(id);
          await tolerate(ask(machine(server.id).monitor, 'blockdev-add', node), 'exists');
          await tolerate(ask(machine(server.id).monitor, 'device_add', device), 'exists');
        }
        await store.update<'volume'>(id, { serverId: server.id });
      },
    },
  };
}

async function rootSize(image: string, wantedGb: number | undefined): Promise<number> {
  const info = JSON.parse(await run('qemu-img', ['info', '--output=json', image])) as { 'virtual-size': number };
  const leastGb = Math.ceil(info['virtual-size'] / GB);
  if (wantedGb === undefined) return Math.max(DEFAULT_ROOT_GB, leastGb);
  if (wantedGb >= leastGb) return wantedGb;
  throw new ProvisioningError('invalid_server', `The image needs a root_size_gb of at least ${leastGb}`);
}
