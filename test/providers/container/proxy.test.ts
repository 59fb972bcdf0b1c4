// The proxy of a container balancer, run on loopback with no container.
import { randomInt } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { parseState, putOrder, targetOrder } from '../../../providers/container/balancer-orders.js';
import { providerFile } from '../../../providers/container/image.js';
import { testFolder } from '../../support/folders.js';
import { describeWith } from '../../support/programs.js';
import { trafficContract } from '../contract/traffic.js';

function newProxy(folder = testFolder()) {
  const host = `127.${randomInt(1, 255)}.${randomInt(1, 255)}.200`;
  const script = [providerFile('balancer.pl'), folder];
  const daemon = execa('perl', [...script, 'serve', host], { detached: true, reject: false });
  onTestFinished(async () => {
    process.kill(-daemon.pid, 'SIGKILL');
    expect((await daemon).stderr).toBe('');
  });
  const ask = async (order) => parseState((await execa('perl', [...script, 'ask', order])).stdout);
  return {
    ask,
    put: (services) => ask(putOrder({ protect: true, services })),
    add: (target) => ask(targetOrder('add', target)),
    remove: (target) => ask(targetOrder('remove', target)),
    healthy: async () => (await ask('show')).targets.filter(({ isHealthy }) => isHealthy).map(({ id }) => id),
    endpoint: (port) => ({ host, port }),
  };
}

describeWith(['perl'], 'the proxy of a container balancer', () => {
  trafficContract(newProxy);

  test('keeps any text as it was given, also for the next proxy', async () => {
    const folder = testFolder();
    const proxy = newProxy(folder);
    expect(await proxy.ask('show')).toEqual({ protect: false, services: [], targets: [], isUnfinished: true });
    const services = [{ port: 8080, targetPort: 1, health: { port: 1, path: '/a, b\nprotect false%2C é' } }];
    const target = { id: 'a, b\n', address: '127.0.0.9' };
    await proxy.put(services);
    await proxy.add(target);
    await proxy.add(target);
    const state = { protect: true, services, targets: [{ ...target, isHealthy: false }], isUnfinished: false };
    expect(await proxy.ask('show')).toEqual(state);
    expect(await newProxy(testFolder({ state: readFileSync(`${folder}/state`, 'utf8') })).ask('show')).toEqual(state);
  });
});
