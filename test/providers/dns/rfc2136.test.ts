import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { decodeReply, shorts } from '../../../providers/rfc2136/message.js';
import { messagesIn } from '../../../providers/rfc2136/server.js';
import { addressOf } from '../../../providers/rfc2136/settings.js';
import { knotNeeds, startKnot } from '../../support/knot.js';
import { describeWith } from '../../support/programs.js';
import { makeWorld } from '../contract/world.js';
import { applySets, openZone, SAMPLE_SETS, zoneContract, zoneFaultContract } from '../contract/zones.js';
import { VirtualClock } from '../simulators/clock.js';

const WEB = { name: 'web', type: 'A', ttl: 60, values: ['192.0.2.1'] };
const PLAIN_ZONES = Array.from({ length: 60 }, (_, index) => `zone-${index}.example`);
const ALGORITHMS = ['hmac-sha1', 'hmac-sha384', 'hmac-sha512'];
const MANY = Array.from({ length: 3000 }, (_, index) => `host-${index} A 192.0.2.1`);
const BY_HAND = [
  'split TXT "in" "two" "\\255"',
  'Mixed MX 10 Mail.By-Hand.Example.',
  '@ HTTPS 1 . alpn=h2',
  '@ SSHFP 4 9 00',
];

describeWith(knotNeeds, 'rfc2136, against Knot', () => {
  let knot;
  beforeAll(async () => {
    knot = await startKnot({
      zones: [...PLAIN_ZONES, 'large.example', 'signed.example', 'by-hand.example'],
      records: { 'large.example': MANY, 'by-hand.example': BY_HAND },
      signed: ['signed.example'],
      keys: {
        reader: { actions: ['transfer'] },
        writer: { actions: ['update'] },
        ...Object.fromEntries(ALGORITHMS.map((algorithm) => [algorithm, { algorithm }])),
      },
    });
  });
  afterAll(() => knot?.stop());

  const unused = [...PLAIN_ZONES];

  /** Its requests pass a relay, which stands in for a simulator. */
  async function newWorld(zone = unused.pop()) {
    const clock = new VirtualClock();
    const sim = await startRelay(knot);
    const context = () => ({ settings: { ...knot.settings(), server: sim.server } });
    const dns = {
      zone,
      pageSize: 1,
      write: ({ values, ...set }) => knot.edit(zone, { ...set, texts: values }),
      remove: ({ name, type }) => knot.edit(zone, { name, type }),
      dump: () => knot.dump(zone),
    };
    return Object.assign(makeWorld({ type: 'rfc2136', context, clock }), { sim, clock, dns });
  }

  zoneContract(newWorld);
  zoneFaultContract(newWorld);

  test('dig is told what was written', async () => {
    const world = await newWorld();
    const { zone } = world.dns;
    const text = { name: 'text', type: 'TXT', ttl: 300, values: [`${'x'.repeat(255)}"é\\`] };
    await applySets(world, [...SAMPLE_SETS, text]);
    const lines = (await knot.dump(zone)).map((line) => line.replace(`${zone}.`, 'ZONE'));
    expect(lines.filter((line) => !line.startsWith('_provisioning'))).toEqual([
      '*.apps.ZONE 300 CNAME web.example.net.',
      '*.ZONE 300 A 192.0.2.5',
      '_sip._tcp.ZONE 300 SRV 0 5 5060 sip.example.net.',
      '_sip._tcp.ZONE 300 SRV 10 0 443 spare.example.net.',
      'apps.ZONE 300 CNAME other.example.net.',
      'no-mail.ZONE 300 MX 0 .',
      `text.ZONE 300 TXT "${'x'.repeat(255)}" "\\"\\195\\169\\\\"`,
      'web.ZONE 300 A 192.0.2.1',
      'web.ZONE 300 A 192.0.2.2',
      'web.ZONE 300 AAAA 2001:db8:0:1:1:1:1:1',
      'web.ZONE 300 AAAA 2001:db8::1',
      'web.ZONE 300 TXT "one"',
      'web.ZONE 300 TXT "two words"',
      'www.ZONE 300 CNAME web.example.net.',
      'xn--bcher-kva.ZONE 300 CNAME xn--caf-dma.example.net.',
      'ZONE 300 CAA 0 issue "example.net; account=1"',
      'ZONE 300 CAA 128 iodef "mailto:ops@example.net"',
      'ZONE 300 NS ns.invalid.',
      'ZONE 300 TXT "v=spf1 -all"',
      'ZONE 60 A 192.0.2.4',
      'ZONE 86400 MX 10 mail.example.net.',
      'ZONE 86400 MX 20 spare.example.net.',
    ]);
    expect(await knot.lookUp(`anything.${zone}`)).toEqual(['192.0.2.5']);
    expect(await knot.lookUp(`_provisioning-cname.www.${zone}`, 'TXT')).toEqual(['"provisioning format=1 infra=shop"']);
  });

  test('lists and adopts records that are not as it would write them', async () => {
    const run = await openZone(await newWorld('by-hand.example'));
    const listed = await run.list();
    expect(listed.map(({ name, values }) => `${name} ${values}`).sort()).toEqual([
      '@ \\# 10 00010000010003026832',
      '@ \\# 3 040900',
      'mixed 10 mail.by-hand.example',
      'split intwo\ufffd',
    ]);
    for (const current of listed.filter(({ name }) => name !== '@')) await run.put({ ...current, ttl: 60 }, current);
    expect((await run.list()).filter(({ owner }) => owner === 'shop')).toHaveLength(2);
  });

  test('changes a signed zone, and does not list its signatures', async () => {
    const world = await newWorld('signed.example');
    const alias = (target, ttl) => ({ name: 'www', type: 'CNAME', ttl, values: [target] });
    const steps = [
      { ...WEB, name: 'www' },
      alias('a.example.net', 90),
      alias('b.example.net', 90),
      alias('b.example.net', 60),
    ];
    for (const wanted of steps) {
      await applySets(world, [wanted]);
      expect(await (await openZone(world)).find(wanted)).toMatchObject(wanted);
    }
    expect(await knot.dig('+dnssec', '+short', 'www.signed.example', 'CNAME')).toEqual([
      'b.example.net.',
      expect.stringMatching(/^CNAME 13 3 60 /),
    ]);
    const listed = await (await openZone(world)).list();
    expect(listed.filter(({ name }) => name === 'www')).toMatchObject([{ type: 'CNAME' }]);
  });

  test.each([
    ['CNAME', 'web.example.net.', WEB],
    ['TXT', 'note', { ...WEB, type: 'CNAME', values: ['web.example.net'] }],
  ])('refuses what the server would drop beside a %s record', async (type, text, wanted) => {
    const world = await newWorld();
    await knot.edit(world.dns.zone, { name: 'web', type, texts: [text] });
    const before = await world.dns.dump();
    await expect(applySets(world, [wanted])).rejects.toMatchObject({
      code: 'provider_refused',
      message: expect.stringContaining(`has ${type} records`),
    });
    expect(await world.dns.dump()).toEqual(before);
  });

  test.each([
    ['a name whose mark is too long', { ...WEB, name: Array(4).fill('x'.repeat(57)).join('.') }, 'does not fit'],
    [
      'a set that no message holds',
      { ...WEB, type: 'TXT', values: ['x'.repeat(40_000), 'y'.repeat(40_000)] },
      'too large',
    ],
  ])('refuses %s', async (_, wanted, words) => {
    const world = await newWorld();
    await expect(applySets(world, [wanted])).rejects.toThrow(words);
    expect(world.sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  });

  describe('signatures', () => {
    test.each(ALGORITHMS)('are made with %s, for a key whose name is typed in any way', async (name) => {
      const world = await newWorld();
      const key = { ...knot.settings(name).key, name: `${name.toUpperCase()}.` };
      await applySets(world, [WEB], { settings: { key } });
      expect(await knot.lookUp(`web.${world.dns.zone}`)).toEqual(WEB.values);
      expect(world.masked).toEqual([key.secret]);
    });

    test.each([
      ['a wrong secret', () => ({ ...knot.settings().key, secret: 'd3Jvbmc=' }), /BADSIG: it has another secret/],
      ['an unknown key', () => ({ ...knot.settings().key, name: 'other' }), /key other is unknown there/],
      ['another algorithm', () => ({ ...knot.settings().key, algorithm: 'hmac-sha1' }), /hmac-sha1 key ops is unknown/],
      ['a key that may not transfer', () => knot.settings('writer').key, /^The transfer .* may not transfer the zone/],
      ['a key that may not update', () => knot.settings('reader').key, /^The update .* may not update the zone/],
    ])('%s is named', async (_, key, message) => {
      await expect(applySets(await newWorld(), [WEB], { settings: { key: key() } })).rejects.toMatchObject({
        code: 'provider_denied',
        message: expect.stringMatching(message),
      });
    });

    test('a wrong clock is named', async () => {
      const world = await newWorld();
      world.clock.time += 7_230_000;
      await expect(applySets(world, [WEB])).rejects.toThrow(/BADTIME: its clock and this machine's differ by 120m/);
    });

    test('are verified over all the messages of a large transfer', async () => {
      const world = await newWorld('large.example');
      let count = 0;
      world.sim.alter = (replies) => ((count = replies.length), replies);
      expect(await (await openZone(world)).list()).toHaveLength(MANY.length);
      expect(count).toBeGreaterThan(2);
    });

    test('may be left off the messages between the first and the last', async () => {
      const world = await newWorld('large.example');
      world.sim.alter = ([first, ...rest]) => {
        // The data of a signature ends in ten bytes with the time, the 32 of the MAC, and six more.
        const last = Buffer.from(rest.at(-1));
        const covered = [first.subarray(-40, -6), ...rest.map(unsigned), last.subarray(-48, -40)];
        const secret = Buffer.from(knot.settings().key.secret, 'base64');
        createHmac('sha256', secret)
          .update(Buffer.concat(covered))
          .digest()
          .copy(last, last.length - 38);
        return [first, ...rest.slice(0, -1).map(unsigned), last];
      };
      expect(await (await openZone(world)).list()).toHaveLength(MANY.length);
    });

    const changed = (bytes) => Buffer.from(bytes.toString('latin1').replace('host-', 'hxst-'), 'latin1');
    test.each([
      ['the first message changed', ([first, ...rest]) => [changed(first), ...rest]],
      ['a later message changed', (replies) => replies.with(1, changed(replies[1]))],
      ['a message left out', (replies) => replies.toSpliced(1, 1)],
      ['no signatures', (replies) => replies.map(unsigned)],
      ['an unsigned end', (replies) => replies.with(-1, unsigned(replies.at(-1)))],
    ])('a transfer with %s is refused', async (_, alter) => {
      const world = await newWorld('large.example');
      world.sim.alter = alter;
      await expect((await openZone(world)).list()).rejects.toThrow('not signed with the key ops');
    });

    test('an update whose success is not signed does not count as done', async () => {
      const world = await newWorld();
      const run = await openZone(world);
      await run.list();
      world.sim.alter = (replies) => replies.map(unsigned);
      await expect(run.put(WEB)).rejects.toThrow(/^The update .* not signed/);
    });
  });

  test.each([
    ['breaks off', (replies) => replies.slice(0, -1)],
    ['cannot be read', ([first]) => [first.subarray(0, 100)]],
  ])('a transfer that %s gives no list', async (_, alter) => {
    const world = await newWorld('large.example');
    world.sim.alter = alter;
    await expect((await openZone(world)).list()).rejects.toMatchObject({ code: 'provider_unavailable' });
  });

  test('a server that is down is named', async () => {
    const world = await newWorld();
    await world.sim.stop();
    await expect((await openZone(world)).list()).rejects.toMatchObject({
      code: 'provider_unreachable',
      message: expect.stringContaining(world.sim.server),
    });
  });
});

test.each([
  ['ns1.example.com', 'ns1.example.com', 53],
  ['192.0.2.53:5353', '192.0.2.53', 5353],
  ['2001:db8::53', '2001:db8::53', 53],
  ['[2001:db8::53]:5353', '2001:db8::53', 5353],
])('reads the server %s', (server, host, port) => {
  expect(addressOf({ settings: { server } })).toEqual({ host, port });
});

test.each([
  [{ server: '' }, 'invalid_endpoint'],
  [{ server: 'dns://127.0.0.1' }, 'invalid_endpoint'],
  [{ server: '127.0.0.1:65536' }, 'invalid_endpoint'],
  [{ key: undefined }, 'no_credentials'],
  [{ key: { name: 'ops', secret: '"c2VjcmV0"' } }, 'invalid_credentials'],
])('refuses the settings %j', async (settings, code) => {
  const context = () => ({ settings: { server: '127.0.0.1:1', key: { name: 'ops', secret: 'c2VjcmV0' } } });
  await expect(makeWorld({ type: 'rfc2136', context }).open({ settings })).rejects.toMatchObject({ code });
});

function unsigned(bytes) {
  const message = Buffer.from(bytes.subarray(0, decodeReply(bytes).signature.offset));
  message.writeUInt16BE(0, 10);
  return message;
}

/** Passes each request on to Knot. `intercept` is as a simulator's, and `alter` gets the messages of each reply. */
async function startRelay({ address, port }) {
  const framed = (bytes) => Buffer.concat([shorts(bytes.length), bytes]);
  const relay = { requests: [], intercept: undefined, alter: (replies) => replies, outage: 'SERVFAIL' };

  async function ask(bytes) {
    const replies = [];
    for await (const reply of messagesIn(connect(port, address).end(framed(bytes)))) replies.push(reply);
    return replies;
  }

  async function serve(client) {
    const { value: bytes } = await messagesIn(client).next();
    const end = decodeReply(bytes).signature?.offset;
    const request = { isWrite: bytes[2] >> 3 === 5, raw: bytes.toString('hex', 2, end) };
    relay.requests.push(request);
    const fault = await relay.intercept?.(request);
    if (fault === relay.outage) return client.end(framed(shorts(bytes.readUInt16BE(0), 0x8002, 0, 0, 0, 0)));
    const replies = await ask(bytes);
    client.end(fault === 'lose' ? '' : Buffer.concat(relay.alter(replies).map(framed)));
  }

  const server = createServer((client) => serve(client).catch(() => client.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  relay.server = `127.0.0.1:${server.address().port}`;
  relay.stop = () => void server.close();
  onTestFinished(relay.stop);
  return relay;
}
