// What every provider of DNS zones must do. Both parts take a function that makes a new world, which offers:
//
//   open({ infraName, accountName, stop })   as in world.ts
//   dns.zone                                 a zone that exists, and in which no test has written yet
//   dns.write({ name, type, ttl, values })   sets A records as a person would, leaving any mark as it is
//   dns.remove({ name, type })               deletes them likewise; a mark that is a record of its own stays
//   dns.dump()                               all that the zone holds, marks too, without what each write changes (a serial)
//
// The three may be asynchronous, and must not pass through `sim.intercept`. `zoneFaultContract` also needs:
//
//   sim, clock      as `simulate` gives them: `requests`, `intercept`, `outage`, and `throttled` if there is a rate limit
//   dns.pageSize    the most records in one reply to a list; keep it small
import { isDeepStrictEqual } from 'node:util';
import { describe, expect, test } from 'vitest';

const set = (name, type, values, ttl = 300) => ({ name, type, ttl, values: values.toSorted() });
const owned = (wanted, owner = 'shop') => ({ ...wanted, owner });
const same = (one, other) => one.name === other.name && one.type === other.type;

const WEB = set('web', 'A', ['192.0.2.1', '192.0.2.2']);
const MOVED = set('web', 'A', ['192.0.2.2', '192.0.2.3'], 600);
const THEIRS = set('web', 'A', ['198.51.100.7'], 3600);
const NOTE = set('@', 'TXT', ['v=spf1 -all']);

export const SAMPLE_SETS = [
  WEB,
  set('web', 'AAAA', ['2001:db8::1', '2001:db8:0:1:1:1:1:1']),
  set('web', 'TXT', ['one', 'two words']),
  set('www', 'CNAME', ['web.example.net']),
  set('@', 'A', ['192.0.2.4'], 60),
  set('@', 'MX', ['10 mail.example.net', '20 spare.example.net'], 86_400),
  set('@', 'CAA', ['0 issue "example.net; account=1"', '128 iodef "mailto:ops@example.net"']),
  NOTE,
  set('no-mail', 'MX', ['0 .']),
  set('_sip._tcp', 'SRV', ['0 5 5060 sip.example.net', '10 0 443 spare.example.net']),
  set('*', 'A', ['192.0.2.5']),
  set('*.apps', 'CNAME', ['web.example.net']),
  set('apps', 'CNAME', ['other.example.net']),
  set('xn--bcher-kva', 'CNAME', ['xn--caf-dma.example.net']),
];

export const SAMPLE_TEXTS = [
  `v=DKIM1; k=rsa; p=${'Ab0+/'.repeat(140)}`,
  'x'.repeat(255),
  `${'x'.repeat(254)}é${'"'.repeat(260)}`,
  'say "hi" \\ \\" \\065 ; $(id) <a>&amp;',
  '"quoted" "twice"',
  ' Grüße, 世界 🙂 ',
  'ends in \\',
];

/** One run of the tool, on the world's zone. */
export async function openZone(world, options = {}) {
  const { zones } = (await world.open(options)).provider;
  const { zone } = world.dns;
  const run = {
    zones,
    list: async () => (await zones.list(zone)).filter(({ type }) => type !== 'SOA' && type !== 'NS'),
    find: async (wanted) => (await run.list()).find((each) => same(each, wanted)),
    put: (wanted, current = undefined) => zones.put(zone, wanted, current),
    delete: (current) => zones.delete(zone, current),
  };
  return run;
}

/** Only what the interface names, in a fixed order. */
function plain(sets) {
  return sets
    .map(({ name, type, ttl, values, owner, edits }) => ({
      ...{ name, type, ttl, values },
      ...(owner && { owner }),
      ...(edits?.length > 0 && { edits }),
    }))
    .sort((a, b) => `${a.name} ${a.type}`.localeCompare(`${b.name} ${b.type}`));
}

export async function expectSets(world, sets) {
  expect(plain(await (await openZone(world)).list())).toEqual(plain(sets));
}

/** Plays the caller: lists, writes what differs, deletes what is left over, and starts again after a transient error. */
export async function applySets(world, wanted, options = {}) {
  const infra = options.infraName ?? 'shop';
  const run = await openZone(world, options);
  for (let attempts = 1; ; attempts++) {
    try {
      const listed = await run.list();
      for (const current of listed) {
        if (current.owner === infra && !wanted.some((each) => same(each, current))) await run.delete(current);
      }
      for (const each of wanted) {
        const current = listed.find((other) => same(other, each));
        if (current && current.owner !== infra) throw new Error(`${each.name} is taken`);
        if (!current || !isDeepStrictEqual(plain([current]), [owned(each, infra)])) await run.put(each, current);
      }
      return;
    } catch (error) {
      if (!error.transient || attempts === 20) throw error;
    }
  }
}

/** `checksCurrent: false` is for a provider that cannot tell that a set has changed since it was listed. */
export function zoneContract(makeWorld, { checksCurrent = true } = {}) {
  describe('DNS zones', () => {
    test('keeps every type, at the apex, under wildcards and under odd names, and deleting leaves nothing', async () => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      await applySets(world, SAMPLE_SETS);
      await expectSets(
        world,
        SAMPLE_SETS.map((each) => owned(each)),
      );
      await applySets(world, []);
      expect(await world.dns.dump()).toEqual(before);
    });

    test('keeps long and odd text as it is', async () => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      for (const texts of [SAMPLE_TEXTS, SAMPLE_TEXTS.slice(2)]) {
        await applySets(world, [set('text', 'TXT', texts)]);
        await expectSets(world, [owned(set('text', 'TXT', texts))]);
      }
      await applySets(world, []);
      expect(await world.dns.dump()).toEqual(before);
    });

    test('changes values, the TTL, or both, and no other set', async () => {
      const world = await makeWorld();
      const beside = set('web', 'TXT', ['stays']);
      for (const wanted of [WEB, { ...WEB, ttl: 120 }, MOVED, { ...MOVED, values: ['192.0.2.9'] }]) {
        await applySets(world, [wanted, beside]);
        await expectSets(world, [owned(wanted), owned(beside)]);
      }
    });

    test('points a CNAME elsewhere, and puts addresses in its place', async () => {
      const world = await makeWorld();
      for (const wanted of [set('web', 'CNAME', ['a.example.net']), set('web', 'CNAME', ['b.example.net']), WEB]) {
        await applySets(world, [wanted]);
        await expectSets(world, [owned(wanted)]);
      }
    });

    test('lists who owns each set, whatever the account is called', async () => {
      const world = await makeWorld();
      const blog = set('web', 'AAAA', ['2001:db8::7']);
      await world.dns.write(THEIRS);
      await applySets(world, [blog], { infraName: 'blog' });
      await applySets(world, [NOTE], { accountName: 'renamed' });
      await expectSets(world, [THEIRS, owned(blog, 'blog'), owned(NOTE)]);
      await applySets(world, []);
      await expectSets(world, [THEIRS, owned(blog, 'blog')]);
    });

    test('marks for an infra whose name no label can hold', async () => {
      const world = await makeWorld();
      const run = await openZone(world, { infraName: `Läden "${'x'.repeat(80)}"` });
      await run.put(WEB);
      expect((await run.find(WEB)).owner).toMatch(/^L-den-x+-[0-9a-f]{10}$/);
    });

    test.each([
      ['as it is', THEIRS],
      ['with other values', WEB],
    ])('adopts a set %s', async (_, wanted) => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      await world.dns.write(THEIRS);
      const run = await openZone(world);
      await run.put(wanted, await run.find(wanted));
      await expectSets(world, [owned(wanted)]);
      await applySets(world, []);
      expect(await world.dns.dump()).toEqual(before);
    });

    test('shows and corrects a set that was edited by hand', async () => {
      const world = await makeWorld();
      await applySets(world, [WEB]);
      await world.dns.write(MOVED);
      expect(await (await openZone(world)).find(WEB)).toMatchObject(owned(MOVED));
      await applySets(world, [WEB]);
      await expectSets(world, [owned(WEB)]);
    });

    test('makes a set again that was deleted by hand, or clears its mark away', async () => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      await applySets(world, [WEB]);
      await world.dns.remove(WEB);
      const left = await (await openZone(world)).find(WEB);
      expect(left ?? { values: [], owner: 'shop' }).toMatchObject({ values: [], owner: 'shop' });
      await applySets(world, [WEB]);
      await expectSets(world, [owned(WEB)]);
      await world.dns.remove(WEB);
      await applySets(world, []);
      expect(await world.dns.dump()).toEqual(before);
    });

    test('leaves a set alone that someone made after the list', async () => {
      const world = await makeWorld();
      const run = await openZone(world);
      await run.list();
      await world.dns.write(THEIRS);
      await expect(run.put(WEB)).rejects.toMatchObject({ code: 'provider_busy', transient: true });
      await expectSets(world, [THEIRS]);
    });

    test.runIf(checksCurrent)('leaves a set alone that has changed since the list', async () => {
      const world = await makeWorld();
      await applySets(world, [WEB]);
      const run = await openZone(world);
      const current = await run.find(WEB);
      await applySets(world, []);
      await applySets(world, [WEB], { infraName: 'blog' });
      await expect(run.put(MOVED, current)).rejects.toMatchObject({ code: 'provider_busy' });
      await expect(run.delete(current)).rejects.toMatchObject({ code: 'provider_busy' });
      await expectSets(world, [owned(WEB, 'blog')]);
    });

    test('names a zone that does not exist, also one below or above a zone that does', async () => {
      const world = await makeWorld();
      const { zones } = await openZone(world);
      for (const zone of ['missing.example', `sub.${world.dns.zone}`, world.dns.zone.slice(1)]) {
        await expect(zones.list(zone)).rejects.toMatchObject({
          code: 'unknown_dns_zone',
          message: expect.stringContaining(zone),
        });
      }
    });
  });
}

/** What a provider does when its API, the way to it or the run itself fails. */
export function zoneFaultContract(makeWorld) {
  const OLD = set('old', 'CNAME', ['web.example.net']);
  const FIRST = [WEB, OLD];
  // From FIRST, that is one deletion, one change and one creation.
  const SECOND = [MOVED, NOTE];

  async function expectSecondAndNoMore(world, before) {
    world.sim.intercept = undefined;
    await expectSets(world, [owned(MOVED), owned(NOTE)]);
    await applySets(world, []);
    expect(await world.dns.dump()).toEqual(before);
  }

  describe('DNS zones under faults', () => {
    test('lists a zone of several pages', async () => {
      const world = await makeWorld();
      const others = Array.from({ length: 2 * world.dns.pageSize + 1 }, (_, index) => ({
        ...THEIRS,
        name: `host-${index}`,
      }));
      for (const each of others) await world.dns.write(each);
      const ours = [WEB, NOTE, set('*', 'A', ['192.0.2.5'])];
      await applySets(world, ours);
      await expectSets(world, [...others, ...ours.map((each) => owned(each))]);
    });

    test.for([
      ['is throttled', (sim) => sim.throttled],
      ['meets a server error', (sim) => sim.outage],
      ['loses its reply', () => 'lose'],
    ])('gets through when every request %s once', async ([, fault], { skip }) => {
      const world = await makeWorld();
      if (!fault(world.sim)) skip('there is no such fault here');
      const before = await world.dns.dump();
      const seen = new Set();
      world.sim.intercept = ({ method, path, query, raw }) => {
        const key = `${method} ${path}?${query} ${raw}`;
        return seen.has(key) ? undefined : (seen.add(key), fault(world.sim));
      };
      await applySets(world, FIRST);
      await applySets(world, SECOND);
      await expectSecondAndNoMore(world, before);
    });

    test.each(['a lost reply', 'a kill'])('after %s at any write, the job is finished', async (fault) => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      for (let fatal = 1; ; fatal++) {
        await applySets(world, FIRST);
        const stop = new AbortController();
        let writes = 0;
        world.sim.intercept = ({ isWrite }) => {
          if (!isWrite || ++writes !== fatal) return undefined;
          if (fault === 'a kill') stop.abort();
          return 'lose';
        };
        await applySets(world, SECOND, { stop }).catch((error) => {
          if (!stop.signal.aborted) throw error;
        });
        if (stop.signal.aborted) await applySets(world, SECOND);
        await expectSecondAndNoMore(world, before);
        if (writes < fatal) return expect(writes).toBeGreaterThanOrEqual(3);
      }
    });

    test('two runs of one infra that race make each set once', async () => {
      const world = await makeWorld();
      const before = await world.dns.dump();
      for (const wanted of [FIRST, SECOND]) {
        holdFirstWrites(world);
        await Promise.all([applySets(world, wanted), applySets(world, wanted)]);
      }
      await expectSecondAndNoMore(world, before);
    });

    test('of two infras that race for a name, one gets it and the other is told', async () => {
      const world = await makeWorld();
      const wants = { shop: WEB, blog: THEIRS };
      holdFirstWrites(world);
      const results = await Promise.allSettled(
        Object.entries(wants).map(([infraName, wanted]) => applySets(world, [wanted], { infraName })),
      );
      expect(results.map(({ reason }) => reason?.message).sort()).toEqual(['web is taken', undefined]);
      const winner = Object.keys(wants)[results.findIndex(({ status }) => status === 'fulfilled')];
      await expectSets(world, [owned(wants[winner], winner)]);
    });
  });
}

/** Holds the next write back until a second one comes, so that both runs have decided on the same list. */
function holdFirstWrites({ sim, clock }) {
  let release;
  sim.intercept = ({ isWrite }) => {
    if (!isWrite) return undefined;
    if (!release) return clock.outside(new Promise((resolve) => (release = resolve)));
    sim.intercept = undefined;
    return release();
  };
}
