import { expect, test } from 'vitest';
import { simulate } from './contract/world.js';
import { applySets, expectSets, openZone, zoneContract, zoneFaultContract } from './contract/zones.js';
import { HetznerSimulator } from './simulators/hetzner.js';

async function newWorld() {
  const world = await simulate(HetznerSimulator);
  world.sim.pageSize = 5;
  return { ...world, dns: world.sim.dns };
}

zoneContract(newWorld);
zoneFaultContract(newWorld);

const WEB = { name: 'web', type: 'A', ttl: 3600, values: ['192.0.2.1'] };
const MARK = { 'provisioning-format': '1', 'provisioning-infra': 'shop' };

test('writes whole host names, quoted text and its labels', async () => {
  const world = await newWorld();
  await applySets(world, [
    { ...WEB, type: 'MX', values: ['10 mail.example.net'] },
    { ...WEB, type: 'TXT', values: [`"é${'x'.repeat(253)}`] },
  ]);
  expect(world.dns.dump().slice(2)).toMatchObject([
    { labels: MARK, records: [{ value: '10 mail.example.net.' }] },
    { labels: MARK, records: [{ value: `"\\"\\195\\169${'x'.repeat(252)}" "x"` }] },
  ]);
});

test("reads relative host names and the zone's TTL", async () => {
  const world = await newWorld();
  world.dns.write({ name: 'www', type: 'CNAME', values: ['web'] });
  await expectSets(world, [{ name: 'www', type: 'CNAME', ttl: 3600, values: ['web.example.com'] }]);
});

test('gives a set its own TTL again', async () => {
  const world = await newWorld();
  const set = world.dns.write({ ...WEB, ttl: null, labels: MARK });
  await expectSets(world, [{ ...WEB, owner: 'shop', edits: ["its TTL follows the zone's"] }]);
  await applySets(world, [WEB]);
  expect(set.ttl).toBe(3600);
});

test('an adoption keeps labels and comments', async () => {
  const world = await newWorld();
  const records = [{ value: '192.0.2.1', comment: 'the old one' }];
  const set = world.dns.write({ ...WEB, labels: { team: 'ops' }, records });
  const run = await openZone(world);
  await run.put({ ...WEB, values: ['192.0.2.1', '192.0.2.2'] }, await run.find(WEB));
  expect(set.labels).toEqual({ team: 'ops', ...MARK });
  expect(set.records).toEqual([{ value: '192.0.2.2' }, ...records]);
});

test('changes a set of more values than one request takes', async () => {
  const world = await newWorld();
  const from = (first) => Array.from({ length: 70 }, (_, index) => `192.0.2.${first + index}`).sort();
  await applySets(world, [{ ...WEB, values: from(1) }]);
  await applySets(world, [{ ...WEB, values: from(61) }]);
  await expectSets(world, [{ ...WEB, values: from(61), owner: 'shop' }]);
});

test("refuses a later format of its own labels, and not of another infra's", async () => {
  const world = await newWorld();
  world.dns.write({ ...WEB, labels: { ...MARK, 'provisioning-format': '2' } });
  await expect((await openZone(world)).list()).rejects.toMatchObject({ code: 'unknown_format' });
  expect(await (await openZone(world, { infraName: 'blog' })).list()).toMatchObject([{ owner: 'shop' }]);
});

test('reports a protected set and a secondary zone', async () => {
  const world = await newWorld();
  world.dns.write({ ...WEB, labels: MARK, protection: { change: true } });
  await expect(applySets(world, [])).rejects.toMatchObject({ code: 'provider_refused' });
  world.dns.details.mode = 'secondary';
  await expect(applySets(world, [])).rejects.toThrow('example.com is a secondary zone');
});
