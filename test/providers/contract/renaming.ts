import { expect, test } from 'vitest';
import { expectConverged, full, settings } from './converged.js';
import { simulate, TIMEOUT_MS } from './world.js';

const DATA = { name: 'data', size_gb: 10, mount_path: '/srv/data' };
const LOGS = { name: 'logs', size_gb: 10 };
const hostnames = (account) => account.all().map(({ hostname }) => hostname);
const byId = (volumes) => volumes.toSorted((one, other) => one.id.localeCompare(other.id));

/** What every provider that makes servers does with `rename`. */
export function renameContract(newWorld, { hasVolumes = true } = {}) {
  test('renames a server, which keeps all that it has and leaves its old hostname free', async () => {
    const world = await newWorld();
    const spec = (hostname) => world.spec(hostname, { storages: hasVolumes ? [DATA] : [], marks: { origin: 'farm' } });
    const account = await world.apply([spec('db')]);
    await account.mark(account.machine('db'), { protect: true });
    const before = account.machine('db');
    expect(await account.differences(spec('pg'), before)).toEqual([]);

    await account.rename(spec('pg'), before, TIMEOUT_MS);
    await account.rename(spec('pg'), before, TIMEOUT_MS);
    expect((await world.open()).all()).toEqual([{ ...before, hostname: 'pg' }]);
    expect(await world.differences(spec('pg'))).toEqual([]);

    await account.create(spec('db'), TIMEOUT_MS);
    expect(account.machine('db').id).not.toBe(before.id);
    expect(account.machine('pg')).toEqual({ ...before, hostname: 'pg' });
    await expect(account.rename(spec('pg'), account.machine('db'), TIMEOUT_MS)).rejects.toMatchObject({
      code: 'duplicate_server',
    });

    await account.delete(account.machine('pg'), TIMEOUT_MS);
    const kept = await account.keptVolumes();
    expect(kept).toMatchObject(hasVolumes ? [{ name: 'data', hostname: 'pg' }] : []);
    if (hasVolumes) {
      await expect(account.rename(spec('pg'), account.machine('db'), TIMEOUT_MS)).rejects.toMatchObject({
        code: 'duplicate_resource',
      });
    }
    await account.delete(account.machine('db'), TIMEOUT_MS, { deleteVolumes: true });
    expect(await account.keptVolumes()).toEqual(kept);

    // Its successor gets the volume, and is renamed back while it is stopped.
    const successor = (await world.apply([spec('pg')])).machine('pg');
    expect(successor.volumes).toEqual(before.volumes);
    expect(await account.keptVolumes()).toEqual([]);
    await account.stop(successor, TIMEOUT_MS);
    await account.rename(spec('db'), account.machine('pg'), TIMEOUT_MS);
    expect(account.all()).toMatchObject([{ id: successor.id, hostname: 'db', state: 'stopped' }]);
    expect(await (await world.destroy()).keptVolumes()).toEqual(kept.map((volume) => ({ ...volume, hostname: 'db' })));
    expect(await (await world.destroy({ deleteVolumes: true })).keptVolumes()).toEqual([]);
  });
}

/** A rename that is cut short, on a simulator. */
export function renameFaultContract(Simulator) {
  const named = (world, hostname, more = {}) => ({ ...full(world, more), hostname });

  /** The server `db`, with one volume attached and one kept. */
  async function worldWithVolumes() {
    const world = await simulate(Simulator);
    await world.apply([full(world, { storages: [DATA, LOGS] })], { settings });
    await world.apply([full(world)], { settings });
    return world;
  }

  /** Kills the rename as that write is carried out. False if it needs fewer. */
  async function renameKilled(world, from, to, fatal) {
    const stop = new AbortController();
    const account = await world.open({ settings, stop });
    let count = 0;
    world.sim.intercept = ({ isWrite }) => (isWrite && ++count === fatal ? (stop.abort(), 'lose') : undefined);
    await account.rename(named(world, to), account.machine(from), TIMEOUT_MS).catch((error) => {
      if (!stop.signal.aborted) throw error;
    });
    world.sim.intercept = undefined;
    return stop.signal.aborted;
  }

  test('a rename that is killed at any write is finished by the next run, and one that is given up loses no volume', async () => {
    const world = await worldWithVolumes();
    const first = await world.open({ settings });
    const before = first.machine('db');
    const [kept] = await first.keptVolumes();
    let from = 'db';
    let writes = 0;
    for (let to = 'pg-1'; await renameKilled(world, from, to, writes + 1); to = `pg-${++writes + 1}`) {
      const account = await world.open({ settings });
      const machine = account.machine(from) ?? account.machine(to);
      expect(account.all()).toEqual([{ ...before, hostname: machine.hostname }]);
      for (const hostname of [machine.hostname, to])
        expect(await account.differences(named(world, hostname), machine)).toEqual([]);
      await account.rename(named(world, to), machine, TIMEOUT_MS);
      expect(await account.keptVolumes()).toEqual([{ ...kept, hostname: to }]);
      expect(await world.sim.servers()).toMatchObject([{ name: to }]);
      from = to;
    }
    expect(writes).toBeGreaterThanOrEqual(4);

    // Both volumes have the new hostname by then, and the server has not.
    from = `pg-${writes + 1}`;
    await renameKilled(world, from, 'never', writes - 1);
    expect(hostnames(await world.open({ settings }))).toEqual([from]);
    const left = byId(await (await world.destroy({ settings })).keptVolumes());
    expect(left).toMatchObject([{ hostname: from }, { hostname: from }]);
    const spec = named(world, from, { storages: [DATA, LOGS] });
    expect((await world.apply([spec], { settings })).machine(from).volumes).toContainEqual(before.volumes[0]);
    await expectConverged(world, [spec]);
  });

  test('a rename outlasts a failure of each of its writes', async () => {
    const world = await simulate(Simulator);
    const account = await world.apply([world.spec('db', { storages: [DATA] })]);
    const failed = new Set();
    world.sim.intercept = ({ isWrite, raw }) =>
      isWrite && !failed.has(raw) ? (failed.add(raw), world.sim.outage) : undefined;
    await account.rename(world.spec('pg'), account.machine('db'), TIMEOUT_MS);
    expect(hostnames(account)).toEqual(['pg']);
    expect(await world.differences(world.spec('pg', { storages: [DATA] }))).toEqual([]);
  });

  test('a half-made server is renamed, and finished under its new hostname', async () => {
    const world = await simulate(Simulator);
    const stop = new AbortController();
    world.sim.intercept = ({ isCreate }) => (isCreate ? (stop.abort(), 'lose') : undefined);
    await expect(world.apply([world.spec('db')], { stop })).rejects.toThrow();
    world.sim.intercept = undefined;
    const account = await world.open();
    const { id } = account.machine('db');
    await account.rename(world.spec('pg'), account.machine('db'), TIMEOUT_MS);
    expect((await world.apply([world.spec('pg')])).all()).toMatchObject([{ id, hostname: 'pg', state: 'running' }]);
  });
}
