import { expect, test } from 'vitest';
import { NETWORK, publicKey, TIMEOUT_MS } from './world.js';

const DATA = { name: 'data', size_gb: 10 };
const SSH = { port: 22 };
const onNetwork = { settings: { network: NETWORK } };
const needs = (differences) => Object.fromEntries(differences.map(({ key, needs }) => [key, needs]));

/** What every cloud does, as far as a real account can show it. `other` is a second zone, a larger plan and another image. */
export function featureContract(newWorld, { type, other }) {
  // QEMU has one zone, always a network, and no firewall.
  const isQemu = type === 'qemu';

  test('checks zone, plan and image against the catalogue', async () => {
    const world = await newWorld();
    const good = world.spec('good');
    const typos = ['zone', 'plan', 'image'].map((key) => world.spec(key, { [key]: `${good[key]}q` }));
    const unset = world.spec('unset', { plan: '${{ env.PLAN }}', unknown: ['plan'] });
    const objections = await (await world.open()).checkCatalogue([good, world.spec('other', other), unset, ...typos]);
    expect(objections).toMatchObject(
      ['zone', 'plan', 'image'].map((key) => ({ hostname: key, key, hint: `Did you mean "${good[key]}"?` })),
    );
  });

  test('gives fixed, chosen and only private addresses', async () => {
    const world = await newWorld();
    const specs = [
      world.spec('any'),
      world.spec('gate', { network_private_ip: '10.0.0.4' }),
      world.spec('inner', { network_private_ip: '10.0.0.11', public_ip: false }),
    ];
    const account = await world.apply(specs, onNetwork);
    expect(account.machine('gate')).toMatchObject({ privateIp: '10.0.0.4', publicIp: expect.any(String) });
    expect(account.machine('inner')).toMatchObject({ privateIp: '10.0.0.11', publicIp: undefined });
    expect(account.machine('any').privateIp).toMatch(/^10\.0\.0\.[12]\d\d$/);
    for (const spec of specs) expect(await world.differences(spec, onNetwork)).toEqual([]);
    await expect(
      world.apply([world.spec('late')], { settings: { network: { range: '10.1.0.0/24' } } }),
    ).rejects.toMatchObject({
      code: 'network_differs',
    });
  });

  test('objects to a successor that would need the address of another server, or a network that is not there', async () => {
    const world = await newWorld();
    const at = (hostname, network_private_ip) => world.spec(hostname, { network_private_ip });
    const account = await world.apply([at('a', '10.0.0.4'), at('b', '10.0.0.5')], onNetwork);
    expect(await account.checkCatalogue([at('a', '10.0.0.4'), at('b', '10.0.0.6')])).toEqual([]);
    expect(await account.checkCatalogue([at('b', '10.0.0.4')])).toMatchObject([
      { key: 'network_private_ip', message: '10.0.0.4 is still in use by a' },
    ]);
    const withoutNetwork = await world.open({ settings: { network: {} } });
    expect(await withoutNetwork.checkCatalogue([at('b', '10.0.0.5')])).toHaveLength(isQemu ? 0 : 1);
  });

  test('keeps a volume when its server goes, and gives it to the replacement', async () => {
    const world = await newWorld();
    const spec = world.spec('db', { storages: [DATA] });
    const { volumes } = (await world.apply([spec])).machine('db');
    expect(volumes).toEqual([{ name: 'data', device: expect.stringMatching(/^\/dev\/disk\/by-id\/[\w-]+$/) }]);
    expect(await (await world.open()).keptVolumes()).toEqual([]);

    const emptied = await world.destroy();
    expect(await emptied.keptVolumes()).toEqual([{ name: 'data', hostname: 'db', sizeGb: 10, id: expect.any(String) }]);
    if (!isQemu) {
      const moved = { ...spec, zone: other.zone };
      expect(await emptied.checkCatalogue([moved])).toMatchObject([
        { key: 'zone', message: expect.stringContaining('cannot follow') },
      ]);
      await expect(world.apply([moved])).rejects.toMatchObject({ code: 'volume_elsewhere' });
    }

    const account = await world.apply([spec]);
    expect(account.machine('db').volumes).toEqual(volumes);
    await account.delete(account.machine('db'), TIMEOUT_MS, { deleteVolumes: true });
    expect(await account.keptVolumes()).toEqual([]);
  });

  test('adds, grows and lets go of volumes, and never shrinks one', async () => {
    const world = await newWorld();
    const withStorages = (...storages) => world.spec('db', { storages });
    await world.apply([withStorages(DATA)]);
    const larger = withStorages({ ...DATA, size_gb: 20 }, { name: 'logs', size_gb: 10 });
    expect(await world.differences(larger)).toEqual([
      { key: 'storages', from: 'data (10 GB)', to: 'data (20 GB)', needs: 'nothing' },
      { key: 'storages', from: 'none', to: 'logs (10 GB)', needs: 'nothing' },
    ]);
    expect(
      (await world.apply([larger]))
        .machine('db')
        .volumes.map(({ name }) => name)
        .sort(),
    ).toEqual(['data', 'logs']);
    expect(await world.differences(larger)).toEqual([]);

    expect(await world.differences(withStorages(DATA))).toEqual([
      { key: 'storages', from: 'logs (10 GB)', to: 'logs (kept)', needs: 'restart' },
    ]);
    expect(world.warnings).toEqual(['The volume data of db keeps its 20 GB: it cannot shrink']);
    const account = await world.apply([withStorages(DATA)]);
    expect(account.machine('db')).toMatchObject({ state: 'running', volumes: [{ name: 'data' }] });
    expect(await account.keptVolumes()).toMatchObject([{ name: 'logs' }]);
    expect(await (await world.destroy({ deleteVolumes: true })).keptVolumes()).toEqual([]);
  });

  test('resizes with a restart, and leaves a stopped server stopped', async () => {
    const world = await newWorld();
    const [small, large] = [world.spec('web'), world.spec('web', { plan: other.plan })];
    const { id } = (await world.apply([small])).machine('web');
    expect(await world.differences(large)).toEqual([
      { key: 'plan', from: small.plan, to: other.plan, needs: 'restart' },
    ]);
    const account = await world.apply([large]);
    expect(account.machine('web')).toMatchObject({ id, state: 'running' });
    expect(await world.differences(large)).toEqual([]);

    await expect(world.apply([world.spec('web', { plan: `${other.plan}q` })])).rejects.toMatchObject({
      code: 'unknown_plan',
    });
    expect((await world.open()).machine('web').state).toBe('running');
    await account.stop(account.machine('web'), TIMEOUT_MS);
    expect((await world.apply([small])).machine('web')).toMatchObject({ id, state: 'stopped' });
    expect(await world.differences(small)).toEqual([]);
  });

  test.runIf(type !== 'hetzner')('grows the root disk, and replaces to shrink it', async () => {
    const world = await newWorld();
    const sized = (root_size_gb) => world.spec('web', { root_size_gb });
    await world.apply([sized(20)]);
    expect(await world.differences(sized(15))).toEqual([
      { key: 'root_size_gb', from: '20', to: '15', needs: 'replacement' },
    ]);
    expect(needs(await world.differences(sized(30)))).toEqual({
      root_size_gb: type === 'upcloud' ? 'restart' : 'nothing',
    });
    expect((await world.apply([sized(30)])).machine('web').state).toBe('running');
    expect(await world.differences(sized(30))).toEqual([]);
  });

  test('reports what only a replacement changes, and leaves that alone', async () => {
    const world = await newWorld();
    const keys = [publicKey(), publicKey()];
    const born = world.spec('web', { user_data: '#cloud-config\n', ssh_keys: keys, network_private_ip: '10.0.0.4' });
    const { id } = (await world.apply([born], onNetwork)).machine('web');
    const same = { ...born, ssh_keys: [`${keys[1]} laptop`, keys[0]], authorizedKeys: [publicKey()] };
    expect(await world.differences(same, onNetwork)).toEqual([]);

    const changes = {
      ...(!isQemu && { zone: other.zone }),
      image: other.image,
      user_data: '#!/bin/sh\n',
      ssh_keys: [],
      public_ip: false,
      network_private_ip: '10.0.0.5',
    };
    const changed = { ...born, ...changes };
    expect(needs(await world.differences(changed, onNetwork))).toEqual(
      Object.fromEntries(Object.keys(changes).map((key) => [key, 'replacement'])),
    );
    expect(await world.differences({ ...changed, unknown: Object.keys(changes) }, onNetwork)).toEqual([]);
    expect((await world.apply([changed], onNetwork)).machine('web')).toMatchObject({ id, privateIp: '10.0.0.4' });
  });

  test.runIf(type !== 'cloudscale' && !isQemu)('sets, changes and removes a firewall in place', async () => {
    const world = await newWorld();
    const guarded = (firewall) => world.spec('gate', { firewall });
    const rules = [
      SSH,
      { port: '60000-61000', protocol: 'udp', from: ['198.51.100.0/24', '2001:DB8:0::/32', '192.0.2.7'] },
      { protocol: 'icmp' },
    ];
    const twin = world.spec('twin', { firewall: rules });
    await world.apply([guarded(rules), twin]);
    expect(await world.differences(guarded(rules.toReversed()))).toEqual([]);
    const from =
      'icmp from 0.0.0.0/0, ::/0; tcp 22 from 0.0.0.0/0, ::/0; udp 60000-61000 from 192.0.2.7/32, 198.51.100.0/24, 2001:db8::/32';
    expect(await world.differences(guarded([]))).toEqual([{ key: 'firewall', from, to: 'closed', needs: 'nothing' }]);

    for (const firewall of [[], undefined, [SSH]]) {
      expect(needs(await world.differences(guarded(firewall)))).toEqual({ firewall: 'nothing' });
      await world.apply([guarded(firewall)]);
      expect(await world.differences(guarded(firewall))).toEqual([]);
    }
    expect(await world.differences(twin)).toEqual([]);
  });
}
