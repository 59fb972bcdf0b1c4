import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { balancerContract, balancersOf } from '../providers/contract/balancers.js';
import { lifecycleContract } from '../providers/contract/lifecycle.js';
import { renameContract } from '../providers/contract/renaming.js';
import { makeWorld } from '../providers/contract/world.js';
import { driveDirectly } from '../support/lab/direct.js';
import { labNeeds, startLab, until } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

describeWith(labNeeds, 'the provider contract, on containers', () => {
  let lab, direct;
  beforeAll(async () => {
    lab = await startLab();
    direct = driveDirectly(lab, 'podman');
    return () => lab.stop();
  });

  function newWorld() {
    const world = makeWorld({ type: 'container', context: () => ({ settings: { engine: 'podman' } }) });
    onTestFinished(() => world.destroy());
    return world;
  }

  lifecycleContract(newWorld);
  renameContract(newWorld);
  // It takes some hundred calls of Podman.
  describeWith(['on-demand'], 'balancers', () => balancerContract(newWorld));

  test('a balancer serves at its own address, also after it was killed, and leaves nothing', async () => {
    const world = newWorld();
    const front = balancersOf(world, { settings: {} });
    onTestFinished(() => front.deleteAll());
    const podman = async (...args) => (await lab.run('podman', args)).stdout;
    const balancers = await front.open();
    const calls = direct.engineCalls().length;
    expect(await balancers.list()).toEqual([]);
    expect(direct.engineCalls()).toHaveLength(calls);

    const spec = { services: [{ port: 443, targetPort: 22, health: { port: 22 } }], protect: true };
    await Promise.all([front.put(spec), front.put(spec)]);
    await world.destroy();
    const account = await world.apply([direct.spec('a'), direct.spec('b')]);
    const targets = account.all().map(({ id, privateIp }) => ({ id, address: privateIp }));
    expect(targets).toHaveLength(2);
    await Promise.all(targets.map((target) => front.add(target)));
    const { id, address, sources } = await front.expect(spec, targets);

    const through = { defaultUser: 'root', endpoint: { host: address, port: 443 } };
    const visit = async () => (await direct.ssh(through, 'echo $(hostname) ${SSH_CLIENT%% *}')).stdout;
    async function expectBalanced() {
      await until('healthy targets', async () => (await balancers.list())[0].targets.every((each) => each.isHealthy));
      expect([await visit(), await visit()].toSorted()).toEqual([`a ${sources}`, `b ${sources}`]);
    }
    await expectBalanced();
    expect(await direct.ask(account.machine('a'), `head -c 7 </dev/tcp/${address}/443`)).toBe('SSH-2.0');

    await podman('kill', id);
    await podman('wait', id);
    const dead = { edits: ['its container is not running'], targets: [{ isHealthy: false }, { isHealthy: false }] };
    expect(await balancers.list()).toMatchObject([{ id, address, ...spec, ...dead }]);
    await front.put(spec);
    await expectBalanced();

    // This is what a run leaves that is killed before its first order.
    await podman('exec', id, 'rm', '/var/lib/balancer/state');
    await podman('stop', id);
    expect(await balancers.list()).toMatchObject([{ id, services: [], isUnfinished: true }]);

    await front.destroy();
    expect(await podman('ps', '--all', '--quiet')).toBe('');
    expect(await podman('network', 'ls', '--quiet')).toBe('podman');
  });
});
