import { randomBytes } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { Account } from '../../../src/providers/account.js';
import { loadProviderType } from '../../../src/providers/registry.js';
import { VirtualClock } from '../simulators/clock.js';

export const TIMEOUT_MS = 300_000;
export const NETWORK = { range: '10.0.0.0/24' };

/** Nobody has its private half. */
export function publicKey() {
  const head = Buffer.from('0000000b7373682d6564323535313900000020', 'hex');
  return `ssh-ed25519 ${Buffer.concat([head, randomBytes(32)]).toString('base64')}`;
}

/**
 * Somewhere to make servers. Each `open` is a new run of the tool, which knows only what the provider tells it.
 * `context` gives what a run adds to the provider's context, and `sample` what every server's settings say.
 */
export function makeWorld({ type, sample = {}, context = () => ({}), clock = undefined, infraName = 'shop' }) {
  const key = publicKey();
  const world = {
    warnings: [],
    masked: [],
    spec: (hostname, more = {}) => ({
      hostname,
      ...sample,
      authorizedKeys: [key],
      clusterNames: [],
      capabilities: [],
      marks: {},
      ...more,
    }),

    async open({ settings, stop = new AbortController(), ...more } = {}) {
      const operator = { warn: (text) => world.warnings.push(text), mask: (text) => world.masked.push(text) };
      const own = context(stop);
      const provider = await (
        await loadProviderType(type)
      ).open({
        ...{ infraName, accountName: type, declared: [], operator, clock, signal: stop.signal, ...own, ...more },
        settings: { ...own.settings, ...settings },
      });
      const account = new Account(provider, stop.signal, clock);
      await account.refresh();
      return account;
    },

    /** What `apply` does to servers. It waits for all of them before it reports a failure. */
    async apply(specs, options = {}) {
      const declared = specs.map(({ hostname, network_private_ip }) => ({ hostname, privateIp: network_private_ip }));
      const account = await world.open({ declared, ...options });
      await all(specs, async (spec) => {
        const machine = account.machine(spec.hostname);
        if (!machine || machine.state === 'pending') await account.create(spec, TIMEOUT_MS);
        else await account.update(spec, machine, await account.differences(spec, machine), TIMEOUT_MS);
      });
      return account;
    },

    async destroy({ deleteVolumes = false, ...options } = {}) {
      const account = await world.open(options);
      await all(account.all(), (machine) => account.delete(machine, TIMEOUT_MS, { deleteVolumes }));
      await account.release({ deleteVolumes });
      return account;
    },

    async differences(spec, options) {
      const account = await world.open(options);
      return account.differences(spec, account.machine(spec.hostname));
    },
  };
  return world;
}

/** It fails the test if anything that passes departs from the maker's files. */
export async function startSimulator(Simulator, clock = undefined) {
  const sim = await new Simulator(clock).start();
  onTestFinished(async () => {
    await sim.stop();
    expect([...new Set(sim.violations)]).toEqual([]);
  });
  return sim;
}

/** A world on a simulator of its own, in simulated time. */
export async function simulate(Simulator) {
  const clock = new VirtualClock();
  const sim = await startSimulator(Simulator, clock);
  let runs = 0;
  const context = (stop) => {
    const token = `token-${++runs}`;
    stop.signal.addEventListener('abort', () => sim.deadTokens.add(token));
    return { settings: sim.settings(token) };
  };
  return Object.assign(makeWorld({ type: Simulator.type, sample: Simulator.sample, context, clock }), { sim, clock });
}

async function all(items, job) {
  const failure = (await Promise.allSettled(items.map(job))).find(({ status }) => status === 'rejected');
  if (failure) throw failure.reason;
}
