// What every provider with load balancers does. For `balancerFaultContract`, a simulator offers what the other
// contracts use (`sample`, `intercept`, `throttled`, `outage`, `pageSize`, `isWrite` on requests), and:
//
// - `leftovers()` names each balancer as 'balancer', and each part that can outlive one by a kind of its own.
// - `balancers()` gives every balancer, whoever owns it, as `{ id, name, … }` with all that a write could change.
//   `name` is its name at the provider.
// - `addBalancer(name, labels = {})` makes one past the API. It needs no services.
// - `static balancerEdits` maps a title, such as 'its algorithm is changed', to a function of the simulator that edits
//   its only balancer by hand. That is `FRONT` below, with two targets.
// - `static manyBalancers`, optional: enough to fill more than one page, if 5 with a `pageSize` of 2 are not.
import { expect, onTestFinished, test } from 'vitest';
import { isSameTarget } from '../../../src/providers/balancers.js';
import { parseRange } from '../../../src/providers/cloud/addresses.js';
import { NETWORK, simulate, TIMEOUT_MS } from './world.js';

export const WEB = { port: 8080, targetPort: 3000, health: { port: 3001, path: '/healthz' } };
export const TLS = { port: 8443, targetPort: 8443, health: { port: 8443 } };
export const FRONT = { name: 'front', isPublic: true, services: [WEB, TLS], protect: false };

/** Against `FRONT`, one service is changed, one is gone and one is new. */
const CHANGED = [
  { port: 5432, targetPort: 5433, health: { port: 8008, path: '/primary?lag=1' } },
  { port: 8080, targetPort: 4000, health: { port: 4000 } },
];
const LONG = { timeout: 10 * 60_000 };

/**
 * The balancers of a world. Each call is a new run of the tool, and takes the options of `world.open` last.
 * `addressOf` gives the address at which a balancer reaches a machine.
 */
export function balancersOf(world, { settings = { network: NETWORK }, addressOf = privateAddress } = {}) {
  const open = async (options) => (await world.open({ settings, ...options })).provider.balancers;
  const front = {
    open,
    spec: (more) => ({ ...FRONT, zone: world.spec('any').zone, ...more }),
    list: async (options) => (await open(options)).list(),
    put: async (more, options) => (await open(options)).put(front.spec(more), TIMEOUT_MS),
    add: async (target, options) => (await open(options)).addTarget('front', target, TIMEOUT_MS),
    remove: async (target, options) => (await open(options)).removeTarget('front', target, TIMEOUT_MS),
    delete: async (options) => (await open(options)).delete('front', TIMEOUT_MS),

    /** Makes servers, and gives them as targets. */
    async servers(...hostnames) {
      const specs = hostnames.map((hostname) => world.spec(hostname));
      const account = await world.apply(specs, { settings });
      const machines = hostnames.map((hostname) => account.machine(hostname));
      return machines.map((machine) => ({ id: machine.id, address: addressOf(machine) }));
    },

    /** There is one balancer, whole and unedited, with just these targets. Gives it. */
    async expect(more = {}, targets = []) {
      const balancers = await front.list();
      const { name, isPublic, protect, services } = front.spec(more);
      expect(balancers).toMatchObject([{ name, isPublic, protect, edits: [], isUnfinished: false }]);
      const [balancer] = balancers;
      expect(balancer.services).toEqual(services);
      expect(balancer.address).toMatch(/^[a-z\d.-]+$/i);
      expect(balancer.targets).toHaveLength(targets.length);
      expect(targets.filter((target) => !isAmong(balancer.targets, target))).toEqual([]);
      return balancer;
    },

    async deleteAll(options) {
      const balancers = await open(options);
      for (const { name } of await balancers.list()) await balancers.delete(name, TIMEOUT_MS);
    },

    /** What `destroy` does. */
    async destroy() {
      await front.deleteAll();
      await world.destroy({ settings });
    },
  };
  return front;
}

const privateAddress = ({ privateIp, publicIp, endpoint }) => privateIp ?? publicIp ?? endpoint.host;
const isAmong = (targets, target) => targets.some((each) => isSameTarget(each, target));

/** What the stand-ins do too. `newWorld` cleans up servers after the test. The options are those of `balancersOf`. */
export function balancerContract(newWorld, options = {}) {
  async function start() {
    const front = balancersOf(await newWorld(), options);
    onTestFinished(() => front.deleteAll());
    return front;
  }

  test('makes a balancer before any server, finds it from a new run, and deletes it', async () => {
    const front = await start();
    expect(await front.list()).toEqual([]);
    await front.put();
    const { id, address } = await front.expect();
    await front.put();
    expect(await front.expect()).toMatchObject({ id, address });

    await front.delete();
    expect(await front.list()).toEqual([]);
    await front.delete();
    await expect(front.add({ id: '1', address: '10.0.0.9' })).rejects.toMatchObject({ code: 'balancer_missing' });
    await front.put();
    expect((await front.expect()).id).not.toBe(id);
  });

  test('keeps a private balancer apart from a public one, and never makes it public', async () => {
    const front = await start();
    await front.put({ isPublic: false });
    const { id, address } = await front.expect({ isPublic: false });
    await front.put({ isPublic: true });
    await front.put({ name: 'outer', services: CHANGED });
    const outer = (await front.list()).find(({ name }) => name === 'outer');
    expect(outer).toMatchObject({ isPublic: true, services: CHANGED });

    await (await front.open()).delete('outer', TIMEOUT_MS);
    expect(await front.expect({ isPublic: false })).toMatchObject({ id, address });
  });

  test('adds and removes targets, and keeps them and its address while services change', LONG, async () => {
    const front = await start();
    const [a, b] = await front.servers('a', 'b');
    await front.put();
    const balancers = await front.open();
    await Promise.all([a, b, a].map((target) => balancers.addTarget('front', target, TIMEOUT_MS)));
    const { id, address, sources } = await front.expect({}, [a, b]);
    expect(sources).not.toEqual([]);
    expect(sources.filter((source) => !parseRange(source))).toEqual([]);

    await front.put({ services: CHANGED });
    expect(await front.expect({ services: CHANGED }, [a, b])).toMatchObject({ id, address });
    await front.remove(a);
    await front.remove(a);
    await front.expect({ services: CHANGED }, [b]);

    // No port stays, so the targets must be handed over.
    await front.put({ services: [TLS] });
    const { targets } = await front.expect({ services: [TLS] }, [b]);
    await front.remove(targets[0]);
    await front.add(a);
    await front.put();
    expect(await front.expect({}, [a])).toMatchObject({ id, address });
  });

  test('keeps `protect` with the balancer', async () => {
    const front = await start();
    await front.put({ protect: true });
    await front.expect({ protect: true });
    await front.put();
    await front.expect({ protect: false });
    await front.put({ protect: true });
    await front.expect({ protect: true });
  });

  test('shows an infra only its own balancers', async () => {
    const front = await start();
    const other = { infraName: `other-${Date.now()}` };
    await front.put();
    expect(await front.list(other)).toEqual([]);
    await front.delete(other);
    await front.expect();
  });
}

/** What a cloud's balancers do when its API fails, runs race or are killed, and people edit by hand. */
export function balancerFaultContract(Simulator) {
  async function start() {
    const world = await simulate(Simulator);
    const { sim } = world;
    const front = balancersOf(world);
    const parts = async () => (await sim.leftovers()).toSorted();
    const expectNothingLeft = async () => {
      await front.destroy();
      expect(await parts()).toEqual([]);
    };
    return { world, sim, front, parts, expectNothingLeft };
  }

  test('reads every page of balancers', async () => {
    const { sim, front } = await start();
    const count = Simulator.manyBalancers ?? 5;
    const labels = { 'provisioning-infra': 'shop', 'provisioning-account': Simulator.type };
    for (let index = 0; index < count; index++)
      await sim.addBalancer(`b-${index}`, { ...labels, 'provisioning-balancer': `b-${index}` });
    sim.pageSize = 2;
    const names = (await front.list()).map(({ name }) => name);
    expect([names.length, new Set(names).size]).toEqual([count, count]);
  });

  test.each([
    ['is throttled', (sim) => sim.throttled],
    ['meets a server error', (sim) => sim.outage],
    ['loses its reply', () => 'lose'],
  ])('a balancer gets through its life when every request %s once', LONG, async (_, fault) => {
    const { sim, front, expectNothingLeft } = await start();
    const [a] = await front.servers('a');
    const seen = new Set();
    sim.intercept = ({ method, path, query, raw }) => {
      const key = `${method} ${path}?${query} ${raw}`;
      return seen.has(key) ? undefined : (seen.add(key), fault(sim));
    };
    await front.put();
    await front.add(a);
    await front.expect({}, [a]);
    await front.put({ services: CHANGED, protect: true });
    await front.remove(a);
    await front.expect({ services: CHANGED, protect: true });
    await front.delete();
    sim.intercept = undefined;
    await expectNothingLeft();
  });

  test.each([
    ['no labels', {}],
    [
      "another infra's labels",
      { 'provisioning-infra': 'other', 'provisioning-account': Simulator.type, 'provisioning-balancer': 'front' },
    ],
  ])('never changes or deletes a balancer of the same name with %s', async (_, labels) => {
    const { sim, front } = await start();
    await front.put();
    const [{ name }] = await sim.balancers();
    await front.delete();
    await sim.addBalancer(name, labels);
    const before = structuredClone(await sim.balancers());

    expect(await front.list()).toEqual([]);
    // Where names are unique, ours cannot be made.
    const failure = await front.put().catch((error) => error);
    if (failure) expect(failure).toMatchObject({ code: 'name_taken' });
    else expect((await front.expect()).id).not.toBe(String(before[0].id));
    await front.delete();
    expect(await sim.balancers()).toEqual(before);
  });

  test('refuses a balancer with labels of a later format', async () => {
    const { sim, front } = await start();
    await sim.addBalancer('later', {
      ...{ 'provisioning-format': '2', 'provisioning-infra': 'shop' },
      ...{ 'provisioning-account': Simulator.type, 'provisioning-balancer': 'front' },
    });
    await expect(front.delete()).rejects.toMatchObject({ code: 'unknown_format' });
    expect(await sim.balancers()).toHaveLength(1);
  });

  /** No run's first write is answered before both have looked and decided. */
  async function race({ sim, clock }, ...runs) {
    let release;
    const bothAsked = new Promise((resolve) => (release = resolve));
    const askers = new Set();
    sim.intercept = async ({ isWrite, token }) => {
      if (!isWrite || askers.size === 2) return;
      if (askers.add(token).size === 2) release();
      await clock.outside(bothAsked);
    };
    const results = await Promise.allSettled(runs.map((run) => run()));
    sim.intercept = undefined;
    expect(results.flatMap(({ reason }) => reason ?? [])).toEqual([]);
    expect(askers.size).toBe(2);
  }

  test('two runs that make, change or delete the same balancer end as one run does', LONG, async () => {
    const { world, front, parts, expectNothingLeft } = await start();
    const twice = (run) => race(world, run, run);
    await front.put();
    const alone = await parts();
    await twice(() => front.delete());
    expect(await front.list()).toEqual([]);

    // The network is still there, so they meet at the balancer itself.
    await twice(() => front.put());
    await front.expect();
    expect(await parts()).toEqual(alone);
    await twice(() => front.put({ services: CHANGED }));
    await front.expect({ services: CHANGED });
    expect(await parts()).toEqual(alone);
    await expectNothingLeft();

    await twice(() => front.put());
    await front.expect();
    expect(await parts()).toEqual(alone);
    await expectNothingLeft();
  });

  test("two runs that change targets at once keep each other's work", LONG, async () => {
    const { world, front, expectNothingLeft } = await start();
    const [a, b, c] = await front.servers('a', 'b', 'c');
    const adding = (target) => () => front.add(target);
    const removing = (target) => () => front.remove(target);
    await front.put();
    await race(world, adding(a), adding(b));
    await front.expect({}, [a, b]);
    await race(world, adding(c), adding(c));
    await front.expect({}, [a, b, c]);
    await race(world, removing(c), removing(c));
    await front.expect({}, [a, b]);
    await race(world, removing(a), adding(c));
    await front.expect({}, [b, c]);
    await expectNothingLeft();
  });

  /** Kills `command` as its first write is carried out, then as its second is, and so on. `after` also resets. */
  async function killAtEachWrite(sim, command, after) {
    for (let fatal = 1; ; fatal++) {
      const stop = new AbortController();
      let count = 0;
      sim.intercept = ({ isWrite }) => (isWrite && ++count === fatal ? (stop.abort(), 'lose') : undefined);
      await command({ stop }).catch((error) => {
        if (!stop.signal.aborted) throw error;
      });
      sim.intercept = undefined;
      try {
        await after();
      } catch (error) {
        throw new Error(`After a kill at write ${fatal}: ${error.message}`, { cause: error });
      }
      if (!stop.signal.aborted) return expect(fatal).toBeGreaterThan(1);
    }
  }

  test('a new balancer that is killed at any write is finished by the next run', LONG, async () => {
    const { sim, front, parts, expectNothingLeft } = await start();
    await front.put();
    const whole = await parts();
    await expectNothingLeft();
    const make = (options) => front.put({}, options);
    await killAtEachWrite(sim, make, async () => {
      await make();
      await front.expect();
      expect(await parts()).toEqual(whole);
      await expectNothingLeft();
    });
  });

  test('a new balancer that is killed at any write is destroyed with all its parts', LONG, async () => {
    const { sim, front, expectNothingLeft } = await start();
    await killAtEachWrite(sim, (options) => front.put({}, options), expectNothingLeft);
  });

  test('a change of services that is killed at any write is finished, and loses no target', LONG, async () => {
    const { sim, front, parts, expectNothingLeft } = await start();
    const [a] = await front.servers('a');
    const changed = { services: CHANGED, protect: true };
    await front.put();
    await front.add(a);
    const whole = await parts();
    const change = (options) => front.put(changed, options);
    await killAtEachWrite(sim, change, async () => {
      await change();
      await front.expect(changed, [a]);
      expect(await parts()).toEqual(whole);
      await front.put();
    });
    await expectNothingLeft();
  });

  test('a change of targets that is killed at any write is finished by the next run', LONG, async () => {
    const { sim, front, expectNothingLeft } = await start();
    const [a, b] = await front.servers('a', 'b');
    await front.put();
    await front.add(a);
    const add = (options) => front.add(b, options);
    const remove = (options) => front.remove(b, options);
    await killAtEachWrite(sim, add, async () => {
      await add();
      await front.expect({}, [a, b]);
      await remove();
    });
    await add();
    await killAtEachWrite(sim, remove, async () => {
      await remove();
      await front.expect({}, [a]);
      await add();
    });
    await expectNothingLeft();
  });

  test('a deletion that is killed at any write leaves no part that the next run cannot find', LONG, async () => {
    const { sim, front, parts, expectNothingLeft } = await start();
    const [a] = await front.servers('a');
    const without = await parts();
    const make = () => front.put().then(() => front.add(a));
    await make();
    await killAtEachWrite(sim, front.delete, async () => {
      await front.deleteAll();
      expect(await parts()).toEqual(without);
      await make();
    });
    await expectNothingLeft();
  });

  test('a target whose server is gone can be removed', async () => {
    const { world, front } = await start();
    const [a, b] = await front.servers('a', 'b');
    await front.put();
    await front.add(a);
    await front.add(b);
    const account = await world.open();
    await account.delete(account.machine('a'), TIMEOUT_MS);
    await front.remove(a);
    await front.expect({}, [b]);
  });

  test('each edit by hand shows, and is corrected', LONG, async () => {
    const { sim, front, parts, expectNothingLeft } = await start();
    const targets = await front.servers('a', 'b');
    await front.put();
    for (const target of targets) await front.add(target);
    const made = await front.expect({}, targets);
    const whole = await parts();
    const shown = ({ services, plan, edits, isUnfinished, targets: listed }) => {
      const counts = [listed.length, targets.filter((target) => isAmong(listed, target)).length];
      return { services, plan, edits, isUnfinished, counts };
    };
    expect(Object.keys(Simulator.balancerEdits)).not.toEqual([]);

    for (const [title, edit] of Object.entries(Simulator.balancerEdits)) {
      await edit(sim);
      const [edited] = await front.list();
      expect(shown(edited), title).not.toEqual(shown(made));
      try {
        await front.put({ plan: made.plan });
        for (const target of edited.targets) if (!isAmong(targets, target)) await front.remove(target);
        for (const target of targets) if (!isAmong(edited.targets, target)) await front.add(target);
        const { id, plan } = await front.expect({}, targets);
        expect([id, plan]).toEqual([made.id, made.plan]);
        expect(await parts()).toEqual(whole);
      } catch (error) {
        throw new Error(`After the edit "${title}": ${error.message}`, { cause: error });
      }
    }
    await expectNothingLeft();
  });

  test('a balancer that is as wanted gets no write', async () => {
    const { sim, front } = await start();
    const [a] = await front.servers('a');
    await front.put();
    await front.add(a);
    sim.requests.length = 0;
    await front.put();
    await front.add(a);
    await front.remove({ id: 'none', address: '10.0.0.99' });
    expect(sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  });
}
