import { expect, onTestFinished, test, vi } from 'vitest';
import { simulate } from '../contract/world.js';
import { applySets, expectSets, openZone, zoneContract, zoneFaultContract } from '../contract/zones.js';
import { CloudflareSimulator } from '../simulators/cloudflare.js';

const WEB = { name: 'web', type: 'A', ttl: 300, values: ['192.0.2.1', '192.0.2.2'] };
const WWW = { name: 'www', type: 'CNAME', ttl: 300, values: ['a.example.net'] };
const MARK = 'provisioning format=1 infra=shop';

async function newWorld() {
  const world = await simulate(CloudflareSimulator);
  const zone = world.sim.addZone('example.com');
  const isOf = (set) => (record) => record.name === `${set.name}.example.com` && record.type === set.type;
  const add = (name, type, more) => world.sim.addRecord(zone, { name: `${name}.example.com`, type, ttl: 300, ...more });
  const dns = {
    zone: zone.name,
    pageSize: world.sim.pageSize,
    dump: () => structuredClone(zone.records),
    remove: (set) => (zone.records = zone.records.filter((record) => !isOf(set)(record))),
    write(set) {
      const comment = zone.records.find(isOf(set))?.comment ?? null;
      dns.remove(set);
      for (const content of set.values) add(set.name, set.type, { ttl: set.ttl, content, comment });
    },
  };
  return Object.assign(world, { dns, zone, add });
}

const writes = ({ sim }) => sim.requests.filter(({ isWrite }) => isWrite).map(({ body }) => body);

zoneContract(newWorld);
zoneFaultContract(newWorld);

test('writes each kind of value as Cloudflare wants it, marked and not proxied', async () => {
  const world = await newWorld();
  const sets = [
    ['@', 'MX', '10 mail.example.net'],
    ['@', 'CAA', '0 issue "example.net"'],
    ['*', 'TXT', 'say "é"'],
    ['_sip._tcp', 'SRV', '1 2 3 sip.example.net'],
  ];
  await applySets(
    world,
    sets.map(([name, type, value]) => ({ name, type, ttl: 60, values: [value] })),
  );
  expect(writes(world)).toEqual(
    [
      { name: 'example.com', type: 'MX', priority: 10, content: 'mail.example.net' },
      { name: 'example.com', type: 'CAA', data: { flags: 0, tag: 'issue', value: 'example.net' } },
      { name: '*.example.com', type: 'TXT', content: '"say \\"\\195\\169\\""' },
      {
        name: '_sip._tcp.example.com',
        type: 'SRV',
        data: { priority: 1, weight: 2, port: 3, target: 'sip.example.net' },
      },
    ].map((record) => ({ posts: [{ ...record, ttl: 60, proxied: false, comment: MARK }] })),
  );
});

test('changes a set in one batch, which leaves alone what stays and never empties the name', async () => {
  const world = await newWorld();
  await applySets(world, [{ ...WEB, values: [...WEB.values, '192.0.2.3'] }]);
  const [, second, third] = world.zone.records;
  await applySets(world, [{ ...WEB, values: ['192.0.2.1', '192.0.2.4'] }]);
  expect(writes(world).slice(1)).toEqual([
    { deletes: [{ id: third.id }], patches: [expect.objectContaining({ id: second.id, content: '192.0.2.4' })] },
  ]);
});

test.each([
  ['it is proxied', WEB, { proxied: true }],
  ['it is flattened', WWW, { settings: { flatten_cname: true } }],
  ['its records differ in their TTL', WEB, { ttl: 60 }],
  ['one of its records lacks the mark', WEB, { comment: 'a note' }],
])('shows and corrects that %s', async (edit, set, change) => {
  const world = await newWorld();
  await applySets(world, [set]);
  Object.assign(world.zone.records[0], change);
  expect(await (await openZone(world)).find(set)).toMatchObject({ owner: 'shop', edits: [edit] });
  await applySets(world, [set]);
  await expectSets(world, [{ ...set, owner: 'shop' }]);
});

test('reads records that were written in other ways', async () => {
  const world = await newWorld();
  world.add('bare', 'TXT', { content: 'v=spf1 "a" \\ -all' });
  world.add('_no._tcp', 'SRV', { data: { priority: 0, weight: 0, port: 0, target: false } });
  world.add('Alias', 'CNAME', { content: 'Web.Example.NET' });
  world.add('svc', 'HTTPS', { content: '1 . alpn="h2"' });
  const listed = await (await openZone(world)).list();
  expect(listed.map(({ name, values }) => `${name} ${values}`)).toEqual([
    'bare v=spf1 "a" \\ -all',
    '_no._tcp 0 0 0 .',
    'alias web.example.net',
    'svc 1 . alpn="h2"',
  ]);
});

test('withdraws its records from a set that someone makes at the same moment', async () => {
  const world = await newWorld();
  const theirs = { ...WEB, values: ['198.51.100.7'] };
  world.sim.intercept = ({ isWrite }) => {
    if (isWrite && world.zone.records.length === 0) world.dns.write(theirs);
  };
  await expect(applySets(world, [WEB])).rejects.toThrow('web is taken');
  await expectSets(world, [theirs]);
});

test('the infra that came first clears away what a killed rival has left', async () => {
  const world = await newWorld();
  await applySets(world, [WEB]);
  world.add('web', 'A', { content: '10.0.0.1', comment: 'provisioning format=1 infra=blog' });
  await expect(applySets(world, [WEB], { infraName: 'blog' })).rejects.toThrow('web is taken');
  await applySets(world, [WEB]);
  await expectSets(world, [{ ...WEB, owner: 'shop' }]);
});

test('refuses a mark of a later format', async () => {
  const world = await newWorld();
  world.add('web', 'A', { content: '192.0.2.1', comment: 'provisioning format=2 infra=shop' });
  await expect(applySets(world, [])).rejects.toMatchObject({ code: 'unknown_format' });
});

test.each([
  ['a TTL that is too short', { ...WEB, name: 'other', ttl: 5 }, /TTL must be .* \(9021\)$/],
  ['an address beside a CNAME', { ...WEB, name: 'www' }, /already exists. \(81053\)$/],
])("passes on Cloudflare's refusal of %s, and does not try again", async (_, set, message) => {
  const world = await newWorld();
  world.add('www', 'CNAME', { content: 'a.example.net' });
  await expect(applySets(world, [set])).rejects.toThrow(message);
  expect(writes(world)).toHaveLength(1);
});

test('a failure with the status 200 is a failure', async () => {
  const world = await newWorld();
  world.sim.intercept = ({ isWrite }) => isWrite && { ...world.sim.denied, status: 200 };
  await expect(applySets(world, [WEB])).rejects.toThrow('Invalid access token');
});

test('of several zones with one name it takes the active one, and does not guess', async () => {
  const world = await newWorld();
  world.zone.status = 'moved';
  const other = world.sim.addZone('example.com', 'pending');
  await expect(applySets(world, [WEB])).rejects.toMatchObject({ code: 'duplicate_resource' });
  other.status = 'active';
  await applySets(world, [WEB]);
  expect([world.zone.records.length, other.records.length]).toEqual([0, 2]);
});

test('takes the token from the environment, masks it, and says what it must be allowed', async () => {
  const world = await newWorld();
  onTestFinished(() => vi.unstubAllEnvs());
  const options = { settings: { token: undefined } };
  vi.stubEnv('CLOUDFLARE_API_TOKEN', '');
  await expect(world.open(options)).rejects.toMatchObject({ code: 'no_credentials' });
  vi.stubEnv('CLOUDFLARE_API_TOKEN', 'expired');
  await expect(applySets(world, [WEB], options)).rejects.toMatchObject({
    code: 'provider_denied',
    hint: expect.stringContaining('edit its DNS records'),
  });
  expect(world.masked).toEqual(['expired']);
});
