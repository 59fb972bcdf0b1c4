import { expect, test } from 'vitest';
import { simulate } from '../contract/world.js';
import { applySets, expectSets, openZone, zoneContract, zoneFaultContract } from '../contract/zones.js';
import { restError, Route53Simulator } from '../simulators/route53.js';

const ZONE = 'example.com';
const WEB = { name: 'web', type: 'A', ttl: 300, values: ['192.0.2.1'] };

async function zoneWorld(Simulator = Route53Simulator) {
  const world = await simulate(Simulator);
  const { sim } = world;
  const HostedZoneId = await sim.addZone(ZONE);
  const change = (Action, ResourceRecordSet) =>
    sim.route53.changeResourceRecordSets({ HostedZoneId, ChangeBatch: { Changes: [{ Action, ResourceRecordSet }] } });
  const dump = async () => (await sim.route53.listResourceRecordSets({ HostedZoneId })).ResourceRecordSets;
  const dns = {
    ...{ zone: ZONE, id: HostedZoneId, pageSize: 3, change, dump },
    write: ({ name, type, ttl, values }) =>
      change('UPSERT', {
        ...{ Name: `${name}.${ZONE}.`, Type: type, TTL: ttl },
        ResourceRecords: values.map((Value) => ({ Value })),
      }),
    async remove({ name, type }) {
      const sets = await dump();
      await change(
        'DELETE',
        sets.find(({ Name, Type }) => Name === `${name}.${ZONE}.` && Type === type),
      );
    },
  };
  return Object.assign(world, { dns });
}

zoneContract(zoneWorld);
zoneFaultContract(async () => {
  const world = await zoneWorld();
  world.sim.pageSize = world.dns.pageSize;
  return world;
});

test('a route53 account needs no region, and asks EC2 nothing', async () => {
  const world = await zoneWorld();
  await applySets(world, [WEB], { settings: { region: undefined } });
  for (const { path, headers } of world.sim.requests)
    expect([path, headers.authorization]).toEqual([
      expect.stringMatching(/^\/2013-04-01\//),
      expect.stringContaining('/us-east-1/route53/'),
    ]);
  await expectSets(world, [{ ...WEB, owner: 'shop' }]);
  expect(world.masked).toContain('token-1-secret');
});

test('an aws account makes the apex an alias, points it elsewhere, and puts addresses in its place', async () => {
  const world = await zoneWorld(
    class extends Route53Simulator {
      static type = 'aws';
    },
  );
  const before = await world.dns.dump();
  const run = await openZone(world);
  const alias = (host) => ({ name: '@', type: 'A', ttl: 0, values: [host], aliasZone: 'Z2IFOLAFXWLO4F' });
  for (const wanted of [alias('one.example.net'), alias('two.example.net'), { ...WEB, name: '@' }]) {
    await run.put(wanted, await run.find(wanted));
    expect(await run.list()).toEqual([{ ...wanted, owner: 'shop' }]);
  }
  await run.put({ ...alias('one.example.net'), ttl: 300 }, (await run.list())[0]);
  const stored = (await world.dns.dump()).find(({ Type }) => Type === 'A');
  expect([stored.TTL, stored.AliasTarget.DNSName]).toEqual([undefined, 'one.example.net.']);
  await run.delete((await run.list())[0]);
  expect(await world.dns.dump()).toEqual(before);
});

test('lists weighted records as one set, and adopts a set whatever its spelling', async () => {
  const world = await zoneWorld();
  for (const Value of ['192.0.2.8', '192.0.2.9']) {
    const weighted = { SetIdentifier: Value, Weight: 1, TTL: 60, ResourceRecords: [{ Value }] };
    await world.dns.change('CREATE', { Name: `web.${ZONE}.`, Type: 'A', ...weighted });
  }
  await world.dns.write({ name: 'note', type: 'TXT', ttl: 60, values: ['"caf" "\\303\\251"'] });
  const note = { name: 'note', type: 'TXT', ttl: 60, values: ['café'] };
  const weighted = { ...WEB, ttl: 60, values: ['192.0.2.8', '192.0.2.9'], edits: ['it has a routing policy'] };
  await expectSets(world, [note, weighted]);
  // A new run has not listed the zone.
  await (await openZone(world)).put(note, note);
  await (await openZone(world)).put(WEB, weighted);
  await expectSets(
    world,
    [note, WEB].map((set) => ({ ...set, owner: 'shop' })),
  );
});

test('prefers a public zone to a private one, and does not choose between two public ones', async () => {
  const world = await zoneWorld();
  const inside = {
    VPC: { VPCId: 'vpc-1', VPCRegion: 'eu-west-1' },
    HostedZoneConfig: { PrivateZone: true, Comment: 'Inside' },
  };
  await world.sim.addZone(ZONE, inside);
  await world.sim.addZone('inside.example', inside);
  await applySets(world, [WEB]);
  expect(await world.dns.dump()).toContainEqual(expect.objectContaining({ Name: `web.${ZONE}.` }));
  expect(await (await openZone(world)).zones.list('inside.example')).toContainEqual(
    expect.objectContaining({ type: 'NS' }),
  );
  await world.sim.addZone(ZONE);
  await expect((await openZone(world)).list()).rejects.toMatchObject({
    code: 'unknown_dns_zone',
    message: expect.stringContaining('several'),
  });
});

test('a refused value and a missing right are final', async () => {
  const world = await zoneWorld();
  const run = await openZone(world);
  const long = { ...WEB, type: 'TXT', values: ['x'.repeat(4001)] };
  await expect(run.put(long)).rejects.toMatchObject({ code: 'provider_refused', transient: false });
  world.sim.intercept = () => restError(403, 'AccessDenied');
  await expect(run.list()).rejects.toMatchObject({ code: 'provider_denied', hint: expect.stringContaining('route53') });
});
