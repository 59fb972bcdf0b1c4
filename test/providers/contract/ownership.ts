import { expect, test } from 'vitest';
import { NETWORK, simulate, TIMEOUT_MS } from './world.js';

const labelled = (type, more = {}) => ({
  'provisioning-format': '1',
  'provisioning-infra': 'shop',
  'provisioning-account': type,
  'provisioning-host': 'web',
  ...more,
});
const HALF_MADE = { 'provisioning-pending': 'create' };

/** What belongs to whom. These put things into the account behind the tool's back, so they need a simulator. */
export function ownershipContract(Simulator) {
  const { type } = Simulator;

  test('leaves a foreign server of the same name alone', async () => {
    const world = await simulate(Simulator);
    const id = await world.sim.addServer('web', { team: 'others' });
    const [foreign] = await world.sim.servers();
    const creating = world.apply([world.spec('web')]);
    if (type === 'hetzner') {
      await expect(creating).rejects.toMatchObject({
        code: 'name_taken',
        hint: expect.stringContaining(`adopt web --id ${id}`),
      });
    } else expect((await creating).machine('web').id).not.toBe(id);
    await world.destroy({ deleteVolumes: true });
    expect(await world.sim.servers()).toEqual([foreign]);
    expect(await world.sim.leftovers()).toEqual(['server']);
  });

  test('adopts a server, with its own labels intact', async () => {
    const world = await simulate(Simulator);
    const id = await world.sim.addServer('old', { team: 'data' });
    const account = await world.open();
    const spec = world.spec('db', { marks: { protect: true }, user_data: 'not compared' });
    await account.adopt(spec, id);
    await account.adopt(spec, id);
    expect((await world.open()).all()).toMatchObject([
      { id, hostname: 'db', state: 'running', marks: { protect: true } },
    ]);
    expect((await world.sim.servers())[0].labels.team).toBe('data');
    expect(await world.differences(spec)).toEqual([]);

    const theirs = await world.sim.addServer('theirs', labelled(type, { 'provisioning-infra': 'other' }));
    const refusals = [
      ['web', theirs, 'server_owned'],
      ['web', id, 'server_owned'],
      ['db', await world.sim.addServer('spare'), 'duplicate_server'],
      ['web', '999999', 'server_missing'],
      ['web', '../volumes', 'server_missing'],
    ];
    for (const [hostname, serverId, code] of refusals) {
      await expect(account.adopt(world.spec(hostname), serverId)).rejects.toMatchObject({ code });
    }
  });

  test('uses a network that exists already, and never deletes it', async () => {
    const world = await simulate(Simulator);
    await world.sim.addNetwork('office', '10.5.0.0/24');
    const before = await world.sim.leftovers();
    const on = (existing) => ({ settings: { network: { existing } } });
    await expect(world.apply([world.spec('web')], on('ofice'))).rejects.toMatchObject({ code: 'unknown_network' });
    const account = await world.apply(
      [world.spec('db', { network_private_ip: '10.5.0.20' }), world.spec('web')],
      on('office'),
    );
    expect([account.machine('db').privateIp, account.machine('web').privateIp]).toEqual([
      '10.5.0.20',
      expect.stringMatching(/^10\.5\.0\./),
    ]);
    await world.destroy(on('office'));
    expect(await world.sim.leftovers()).toEqual(before);
  });

  test('objects to a network that a server could not join, and changes nothing to find out', async () => {
    const world = await simulate(Simulator);
    const objections = async (network, more) => {
      const account = await world.open({ settings: { network } });
      world.sim.requests = [];
      const found = await account.checkCatalogue([world.spec('web', more)]);
      expect(world.sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
      return found.map(({ message }) => message).join();
    };
    expect(await objections(NETWORK)).toBe('');
    expect(await objections({ existing: 'office' })).toBe('There is no network "office"');
    await world.apply([world.spec('web')], { settings: { network: NETWORK } });
    expect(await objections(NETWORK)).toBe('');
    expect(await objections({ range: '10.1.0.0/24' })).toContain('has the range 10.0.0.0/24');
    const far = type === 'hetzner' ? { zone: 'ash', plan: 'cpx11' } : { zone: Simulator.other.zone };
    expect(await objections(NETWORK, far)).toMatch(/does not reach|no room for a subnet/);
  });

  test('of half-made twins, the older survives', async () => {
    const world = await simulate(Simulator);
    const older = await world.sim.addServer('web', labelled(type, HALF_MADE));
    const olderAt = (await world.open()).machine('web').createdAt;
    world.clock.time += 5000;
    // moto stamps by the system's clock, in seconds.
    if (type === 'aws') await expect.poll(Date.now, { timeout: 60_000 }).toBeGreaterThan(olderAt + 1000);
    await world.sim.addServer('web-b', labelled(type, HALF_MADE));
    expect((await world.open()).all()).toMatchObject([{ id: older, state: 'pending', unfinished: true }]);
    await world.apply([world.spec('web')]);
    expect(await world.sim.servers()).toMatchObject([{ id: older }]);
    expect((await world.open()).machine('web')).toMatchObject({ state: 'running', unfinished: false });
  });

  test('deletes half-made twins together, and does not stop or start one', async () => {
    const world = await simulate(Simulator);
    for (const name of ['web', 'web-b']) await world.sim.addServer(name, labelled(type, HALF_MADE));
    const account = await world.open();
    await expect(account.stop(account.machine('web'), TIMEOUT_MS)).rejects.toMatchObject({ code: 'half_made' });
    await world.destroy();
    expect(await world.sim.leftovers()).toEqual([]);
  });

  test.each([
    ['finished', {}],
    ['half-made', HALF_MADE],
  ])('a %s twin of a finished server is an error', async (_, labels) => {
    const world = await simulate(Simulator);
    const ids = [
      await world.sim.addServer('web', labelled(type)),
      await world.sim.addServer('web-b', labelled(type, labels)),
    ];
    const error = await world.open().catch((failure) => failure);
    expect(error.code).toBe('duplicate_server');
    for (const id of ids) expect(error.message).toContain(id);
    expect(world.sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  });

  test('does not make a server again because its account was renamed', async () => {
    const world = await simulate(Simulator);
    const id = await world.sim.addServer('web', labelled('former'));
    await expect(world.apply([world.spec('web')])).rejects.toMatchObject({
      code: 'name_taken',
      message: expect.stringContaining('former'),
    });
    await (await world.open()).adopt(world.spec('web'), id);
    expect((await world.apply([world.spec('web')])).all()).toMatchObject([{ id }]);
  });

  test('refuses labels of a later format', async () => {
    const world = await simulate(Simulator);
    await world.sim.addServer('web', labelled(type, { 'provisioning-format': '2' }));
    await expect(world.open()).rejects.toMatchObject({ code: 'unknown_format' });
  });

  test("spreads a cluster's members over groups that are never overfull", async () => {
    const world = await simulate(Simulator);
    const limit = { hetzner: 10, cloudscale: 4 }[type];
    const members = Array.from({ length: (limit ?? 2) + 1 }, (_, index) =>
      world.spec(`m-${index}`, { clusterNames: ['store'] }),
    );
    await world.apply(members.slice(0, 2));
    await world.apply([...members, world.spec('alone')]);
    const groups = (await world.sim.servers()).map(({ group }) => group);
    const sizes = [...new Set(groups.filter(Boolean))].map((group) => groups.filter((each) => each === group).length);
    expect(sizes).toEqual(limit ? [limit, 1] : [3]);
    await world.destroy();
    expect(await world.sim.leftovers()).toEqual([]);
  });
}
