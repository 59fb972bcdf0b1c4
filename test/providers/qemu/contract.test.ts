import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Machine } from '../../../providers/qemu/machine.js';
import { ask } from '../../../providers/qemu/monitor.js';
import { Store } from '../../../providers/qemu/store.js';
import { describeWith } from '../../support/programs.js';
import { balancerContract, balancersOf, TLS } from '../contract/balancers.js';
import { featureContract } from '../contract/features.js';
import { lifecycleContract } from '../contract/lifecycle.js';
import { renameContract } from '../contract/renaming.js';
import { eventually, greetings } from '../contract/traffic.js';
import { makeWorld } from '../contract/world.js';
import { checksumOf, qemuHome, qemuNeeds, tinyDisk } from './support.js';

/** Puts a disk into the cache, as an earlier download would have. */
function cachedImage({ folder }, disk) {
  const checksum = checksumOf(disk);
  mkdirSync(`${folder}/provisioning/images`, { recursive: true });
  writeFileSync(`${folder}/provisioning/images/${checksum.replace(':', '-')}`, disk);
  return { url: 'http://127.0.0.1/unused', checksum };
}

function newWorld() {
  const home = qemuHome();
  for (const [name, value] of Object.entries(home.env)) vi.stubEnv(name, value);
  const images = { tiny: cachedImage(home, tinyDisk()), second: cachedImage(home, tinyDisk(1)) };
  const sample = { zone: 'local', plan: '1cpu-32mb', image: 'tiny' };
  const world = makeWorld({ type: 'qemu', sample, context: () => ({ settings: { images, accelerator: 'tcg' } }) });
  onTestFinished(async () => {
    await world.destroy({ deleteVolumes: true });
    expect([home.files(), home.processes()]).toEqual([[], []]);
  });
  return world;
}

describeWith(qemuNeeds, 'the contract, on real QEMU', () => {
  lifecycleContract(newWorld);
  renameContract(newWorld);
  balancerContract(newWorld);
  featureContract(newWorld, { type: 'qemu', other: { zone: 'local', plan: '2cpu-48mb', image: 'second' } });

  test('a balancer finds a guest that does not answer unhealthy, although QEMU accepts the connection', async () => {
    const front = balancersOf(newWorld());
    onTestFinished(() => front.deleteAll());
    const [target] = await front.servers('a');
    await front.put({ services: [TLS] });
    await front.add(target);
    const { monitor } = new Machine(new Store(), target.id);
    const table = () => ask(monitor, 'human-monitor-command', { 'command-line': 'info usernet' }).catch(() => '');
    const waiting = new RegExp(`SYN_SENT.* (\\d+) +${target.address} +8443 `);
    let hostPort;
    await eventually(async () => (hostPort = waiting.exec(await table())?.[1])).toBeDefined();
    // The first check has given up once its forward is gone.
    await eventually(table).toMatch(new RegExp(`^(?![^]*HOST_FORWARD.* ${hostPort} )[^]*SYN_SENT`));

    const { address, ports, targets } = await front.expect({ services: [TLS] }, [target]);
    expect(targets).toEqual([{ ...target, isHealthy: false }]);
    expect(await greetings({ host: address, port: ports[8443] }, 1)).toEqual([undefined]);
  });
});
