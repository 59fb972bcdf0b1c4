import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { removeFolder, testFolder } from '../support/folders.js';
import { freePort, takePort } from '../support/ports.js';
import { balancerContract, balancersOf, TLS, WEB } from './contract/balancers.js';
import { eventually, greetings, startTargets, trafficContract } from './contract/traffic.js';
import { makeWorld } from './contract/world.js';
import { isAlive } from './local-support.js';

function newWorld() {
  const workPath = join(testFolder(), '.provisioning');
  const workFolder = () => (mkdirSync(workPath, { recursive: true }), workPath);
  const world = makeWorld({ type: 'local', context: () => ({ workPath, workFolder }) });
  onTestFinished(() => world.destroy());
  return Object.assign(world, { workPath });
}

function newFront(world = newWorld()) {
  const front = balancersOf(world);
  onTestFinished(() => front.deleteAll());
  const file = (...parts) => join(world.workPath, readdirSync(world.workPath)[0], ...parts);
  const pid = () => JSON.parse(readFileSync(file('run', readdirSync(file('run'))[0]), 'utf8')).pid;
  return {
    ...front,
    workPath: world.workPath,
    file,
    pid,
    async endpoint(port) {
      const [{ address, ports }] = await front.list();
      return { host: address, port: ports[port] };
    },
    async kill() {
      const killed = pid();
      process.kill(killed, 'SIGKILL');
      await eventually(() => isAlive(killed)).toBe(false);
    },
  };
}

balancerContract(newWorld);

trafficContract(() => {
  const front = newFront();
  const healthy = async () => (await front.list())[0].targets.filter(({ isHealthy }) => isHealthy).map(({ id }) => id);
  return { ...front, healthy, put: (services) => front.put({ services }) };
});

test('listing makes no folder', async () => {
  const front = newFront();
  expect(await front.list()).toEqual([]);
  expect(existsSync(front.workPath)).toBe(false);
});

test("takes a service's own port, unless it is privileged, taken or a port of the targets", async () => {
  const front = newFront();
  const [taken, free] = [await freePort(), await freePort()];
  const holder = await takePort(createServer(), taken);
  onTestFinished(() => void holder.close());
  const services = [TLS, ...[80, taken, free].map((port) => ({ ...WEB, port }))];
  await front.put({ services });
  const { ports } = await front.expect({ services });
  expect(services.map(({ port }) => ports[port] === port)).toEqual([false, false, false, true]);

  await front.put({ services: [{ ...WEB, port: free, targetPort: free }] });
  expect((await front.endpoint(free)).port).not.toBe(free);
});

test('a killed balancer shows as edited, and comes back at the same ports with its targets', async () => {
  const front = newFront();
  const { targets, targetPort } = await startTargets('a', 'b');
  const spec = { services: [{ port: 80, targetPort, health: { port: targetPort } }], protect: true };
  await front.put(spec);
  for (const { target } of targets) await front.add(target);
  const { id, ports } = (await front.list())[0];
  await front.kill();
  await front.remove(targets[0].target);
  const dead = { edits: ['its process does not answer'], targets: [{ id: 'b', isHealthy: false }] };
  expect(await front.list()).toMatchObject([{ id, ports, ...spec, ...dead }]);

  const squatter = await takePort(createServer(), ports[80]);
  await expect(front.put(spec)).rejects.toMatchObject({ code: 'address_unusable' });
  expect(await front.list()).toMatchObject([{ edits: [`another program has its port ${ports[80]}`] }]);
  squatter.close();
  await front.put(spec);
  expect(await front.expect(spec, [targets[1].target])).toMatchObject({ id, ports });
  await eventually(async () => greetings(await front.endpoint(80), 2)).toEqual(['b', 'b']);
});

test('racing runs make one balancer, keep all their targets, and leave nothing when they delete it', async () => {
  const front = newFront();
  const targets = ['a', 'b', 'c'].map((id) => ({ id, address: '127.0.0.9' }));
  await Promise.all(targets.map((target) => front.put().then(() => front.add(target))));
  await front.expect({}, targets);
  const [pid, endpoint] = [front.pid(), await front.endpoint(WEB.port)];
  await Promise.all([front.delete(), front.delete()]);
  expect(readdirSync(front.workPath)).toEqual([]);
  expect(await greetings(endpoint, 1)).toEqual([undefined]);
  await eventually(() => isAlive(pid)).toBe(false);
});

test('a run that was killed before the daemon started leaves an unfinished balancer', async () => {
  const front = newFront();
  await front.put();
  await front.kill();
  for (const name of ['run', 'ports.json']) removeFolder(front.file(name));
  expect(await front.list()).toMatchObject([{ name: 'front', isUnfinished: true }]);
  await front.put();
  await front.expect();
});

test('a copy of the folder leaves the original alone, which ends once its folder is gone', async () => {
  const [front, copy] = [newFront(), newFront()];
  await front.put();
  const { ports } = await front.expect();
  cpSync(front.workPath, copy.workPath, { recursive: true });
  await copy.put();
  expect((await copy.expect()).ports[WEB.port]).not.toBe(ports[WEB.port]);
  await copy.delete();
  expect(await front.expect()).toMatchObject({ ports });

  const pid = front.pid();
  removeFolder(front.workPath);
  await eventually(() => isAlive(pid)).toBe(false);
});

test('refuses a record of a later format', async () => {
  const front = newFront();
  await front.put();
  const record = readFileSync(front.file('balancer.json'), 'utf8');
  writeFileSync(front.file('balancer.json'), record.replace('"format": 1', '"format": 2'));
  for (const call of [front.list, front.put, front.delete])
    await expect(call()).rejects.toMatchObject({ code: 'unknown_format' });
  writeFileSync(front.file('balancer.json'), record);
  await front.expect();
});
