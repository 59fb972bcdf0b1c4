// What is found offline in `load_balancers` and `dns`.
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { canonicalValue } from '../../src/config/settings/dns-values.js';
import { variablesOf } from '../../src/config/settings/variables.js';
import { testFolder } from '../support/folders.js';
import { loadFolder } from '../topologies/support.js';

const BASE = {
  name: 'shop',
  providers: { hetzner: { network: { range: '10.0.0.0/24' } }, bare: { type: 'hetzner' } },
  defaults_servers: { provider: 'hetzner', zone: 'hel1', plan: 'cpx22', image: 'debian-13' },
  servers: {
    'web-1': { labels: { tier: 'app' }, taskservs: ['firewall'] },
    'web-2': { labels: { tier: 'app' } },
    'web-3': { labels: { tier: 'app' }, state: 'absent' },
    far: { provider: 'bare' },
    old: { provider: 'static', network_public_ip: '192.0.2.1' },
  },
};
const FRONT = { targets: { labels: { tier: 'app' } }, services: [{ port: 443 }] };

const load = (more, options) =>
  loadFolder(
    testFolder({ 'settings.yaml': stringify({ ...BASE, ...more }, { aliasDuplicateObjects: false }) }),
    options,
  );
const withRecords = (records, zone = 'example.com') =>
  load({ load_balancers: { front: FRONT }, dns: { [zone]: { provider: 'hetzner', records } } });
const recordsOf = ({ zones }) => [...zones.values()].flatMap(({ records }) => records);

function expectOne(errors, words, line) {
  expect(errors).toMatchObject([{ message: expect.stringContaining(words) }]);
  expect(errors[0].at[0]).toContain(line);
}

describe('a load balancer', () => {
  test.each([
    [{ targets: { labels: { tier: 'ap' } } }, 'no selected server has the label tier=ap', 'tier: ap'],
    [{ targets: { servers: ['wbe-*'] } }, 'no server matches "wbe-*"', 'wbe-*'],
    [{ targets: { servers: ['web-3'] } }, 'is absent', 'web-3'],
    [{ targets: {} }, 'needs a key such as "targets', 'front:'],
    [{ services: undefined }, 'needs a key such as "services', 'front:'],
    [{ services: [{ port: 80 }, { port: 80, target_port: 81 }] }, 'two services have the port 80', 'port: 80'],
    [{ targets: { servers: ['web-1', 'far'] } }, 'cannot reach far', 'servers:'],
    [{ targets: { servers: ['far'] } }, 'network', 'servers:'],
    [{ targets: { servers: ['old'] } }, 'static has no load balancers', 'servers:'],
    [{ provider: 'hetzer' }, 'unknown provider', 'provider: hetzer'],
    [{ plan: '${{ servers.web-1.public_ip }}' }, 'can refer only to env and secrets', 'plan:'],
  ])('%j is refused at its line', async (keys, words, line) => {
    expectOne((await load({ load_balancers: { front: { ...FRONT, ...keys } } })).errors, words, line);
  });

  test("opens its targets' firewalls to itself, on the ports of its services and checks", async () => {
    const services = [{ port: 443, target_port: 8443, health: { http: '/up', port: 8080 } }];
    const { infra, errors } = await load({ load_balancers: { front: { ...FRONT, services } } });
    expect(errors).toEqual([]);
    expect(infra.balancers.get('front').targets.map(({ hostname }) => hostname)).toEqual(['web-1', 'web-2']);
    expect(
      JSON.parse(JSON.stringify(variablesOf(infra.installs.get('taskserv/firewall/web-1')).load_balancers)),
    ).toEqual([{ from: '${{ load_balancers.front.sources }}', ports: [8443, 8080] }]);
  });

  test.each([
    ['load_balancers.frnt.address', 'there is no load balancer "frnt"'],
    ['load_balancers.front.endpoints.80', 'no such value'],
    ['dns.example.com.shop.fqdn', 'this is no DNS name'],
    ['dns["example.com"].shp.fqdn', 'has no record "shp"'],
  ])('the reference %s is refused', async (path, words) => {
    const records = [
      { name: 'shop', load_balancer: 'front' },
      { name: 'note', type: 'TXT', values: [`\${{ ${path} }}`] },
    ];
    expectOne((await withRecords(records)).errors, words, '${{');
  });
});

describe('a record', () => {
  const TXT = { type: 'TXT', values: ['x'] };
  const ALIAS = { type: 'CNAME', values: ['example.net'] };

  test.each([
    [[{ name: '@', ...ALIAS }], 'cannot be a CNAME', 'type: CNAME'],
    [
      [
        { name: 'a', ...TXT },
        { name: 'A.example.com.', ...ALIAS },
      ],
      'can have no other record',
      'A.example.com.',
    ],
    [
      [
        { name: 'a', ...TXT },
        { name: 'a.example.com', ...TXT },
      ],
      'two entries',
      'a.example.com',
    ],
    [[{ name: 'shop.example.org', ...TXT }], 'outside the zone', 'shop.example.org'],
    [[{ name: 'shop.', ...TXT }], 'outside the zone', 'shop.'],
    [[{ name: 'notexample.com', ...TXT }], 'outside the zone', 'notexample.com'],
    [[{ name: 'https://shop', ...TXT }], 'is not a DNS name', 'https://shop'],
    [[{ name: 'a.*.b', ...TXT }], 'is not a DNS name', 'a.*.b'],
    [[{ name: 'x'.repeat(64), ...TXT }], 'is not a DNS name', 'xxx'],
    [[{ name: '_provisioning-a.shop', ...TXT }], 'is where the owner', '_provisioning'],
    [[{ name: 'a' }], 'needs exactly one of', 'name: a'],
    [[{ name: 'a', ...TXT, load_balancer: 'front' }], 'needs exactly one of', 'name: a'],
    [[{ name: 'a', values: ['192.0.2.1'] }], 'need a "type"', '192.0.2.1'],
    [[{ name: 'a', load_balancer: 'frnt' }], 'no load balancer "frnt"', 'frnt'],
    [[{ name: 'a', load_balancer: 'front', type: 'CNAME' }], 'must be A or AAAA', 'CNAME'],
    [[{ name: 'a', servers: ['db-*'] }], 'no server matches', 'db-*'],
    [[{ name: 'a', servers: ['web-*'], type: 'CNAME' }], 'only one name', 'CNAME'],
    [[{ name: 'a', type: 'A', values: ['192.0.2.1', '192.0.2'] }], 'an IPv4 address', '- 192.0.2'],
    [[{ name: 'a', type: 'MX', values: ['mail.example.com'] }], 'PRIORITY HOST', 'mail.example.com'],
    [[{ name: 'a', type: 'CNAME', values: ['192.0.2.1'] }], 'a host name', '192.0.2.1'],
  ])('%j is refused at its line', async (records, words, line) => {
    expectOne((await withRecords(records)).errors, words, line);
  });

  test.each([
    ['Example.COM.', 'Shop', 'shop.example.com'],
    ['example.com', 'SHOP.example.com.', 'shop.example.com'],
    ['example.com', 'example.com', 'example.com'],
    ['example.com', '*.app', '*.app.example.com'],
    ['example.com', '_sip._tcp', '_sip._tcp.example.com'],
    ['example.com', '10', '10.example.com'],
    ['bücher.example', 'Läden', 'xn--lden-loa.xn--bcher-kva.example'],
    ['xn--bcher-kva.example', 'a.bücher.example', 'a.xn--bcher-kva.example'],
  ])('in the zone %s, the name %s is %s', async (zone, name, fqdn) => {
    const { infra, errors } = await withRecords([{ name, ...TXT }], zone);
    expect([errors, recordsOf(infra).map((record) => record.fqdn)]).toEqual([[], [fqdn]]);
  });

  test.each([
    ['AAAA', '2001:DB8:0:0::0001', '2001:db8::1'],
    ['CNAME', 'WWW.Bücher.example.', 'www.xn--bcher-kva.example'],
    ['CNAME', 'www', 'www.example.com'],
    ['MX', ' 010  @', '10 example.com'],
    ['MX', '0 .', '0 .'],
    ['SRV', '0 5 443 sip.example.com.', '0 5 443 sip.example.com'],
    ['CAA', '0 ISSUE example.net', '0 issue "example.net"'],
    ['TXT', '"v=DKIM1; " "p=abc"', 'v=DKIM1; p=abc'],
    ['TXT', 'say "hi" \\ there\n', 'say "hi" \\ there'],
  ])('the %s value %j is %j', (type, typed, value) => {
    expect(canonicalValue(type, typed, 'example.com', undefined)).toBe(value);
  });

  test.each([
    [{ 'example.com': {} }, 'needs a "provider"'],
    [{ 'example.com': { provider: 'local' } }, 'local has no DNS'],
    [{ 'example.com': { provider: 'hetzner' }, 'Example.com.': { provider: 'hetzner' } }, 'listed twice'],
    [
      {
        'example.com': { provider: 'hetzner', records: [{ name: 'a.eu', ...TXT }] },
        'eu.example.com': { provider: 'bare' },
      },
      'belongs in the zone eu.example.com',
    ],
  ])('the zones %j are refused', async (dns, words) => {
    expectOne((await load({ dns })).errors, words, '');
  });
});

test.each([
  ['aws', 'route53', '@', 'A'],
  ['aws', 'cloudflare', 'shop', 'CNAME'],
  ['upcloud', 'route53', 'shop', 'CNAME'],
  ['upcloud', 'cloudflare', '@', undefined],
])('a balancer at %s has a name, so at %s the record %s is of the type %s', async (cloud, dns, name, type) => {
  const zone = { aws: 'eu-west-1a', upcloud: 'de-fra1' }[cloud];
  const { infra, errors } = await load({
    providers: { [cloud]: BASE.providers.hetzner },
    defaults_servers: { ...BASE.defaults_servers, provider: cloud, zone },
    servers: { 'web-1': { labels: { tier: 'app' } } },
    load_balancers: { front: FRONT },
    dns: { 'example.com': { provider: dns, records: [{ name, load_balancer: 'front' }] } },
  });
  if (type) expect([errors, recordsOf(infra)[0].type]).toEqual([[], type]);
  else expect(errors).toMatchObject([{ hint: expect.stringContaining('has a name, and no fixed address') }]);
});

describe('the class app', () => {
  const shop = (replicas, variables = {}, more = {}, options = undefined) =>
    load(
      {
        servers: undefined,
        topologies: {
          main: {
            class: 'app',
            variables: { image: 'shop:1', domains: ['Shop.example.com', 'shop.example.org'], ...variables },
            pools: { site: { class: 'web', replicas } },
          },
        },
        dns: { 'example.com': { provider: 'hetzner' } },
        ...more,
      },
      options,
    );
  const followed = ({ infra, errors }) => [
    errors,
    recordsOf(infra).map(({ fqdn, balancer, servers }) => [
      fqdn,
      balancer?.name ?? servers.map(({ hostname }) => hostname).join(),
    ]),
  ];

  test('gives its names in the zones of the settings a record, and several servers a balancer', async () => {
    expect(followed(await shop(1))).toEqual([[], [['shop.example.com', 'main-site-1']]]);
    expect(followed(await shop(2))).toEqual([[], [['shop.example.com', 'main-front']]]);
    expect(followed(await shop(2, { load_balancer: false }))).toEqual([
      [],
      [['shop.example.com', 'main-site-1,main-site-2']],
    ]);
  });

  test('takes what the settings say of its balancer and its record', async () => {
    const records = [{ name: 'shop', ttl: 120, adopt: true }];
    const more = {
      load_balancers: { 'main-front': { plan: 'lb21' } },
      dns: { 'example.com': { provider: 'hetzner', records } },
    };
    const loaded = await shop(1, {}, more);
    expect(followed(loaded)).toEqual([[], [['shop.example.com', 'main-front']]]);
    expect(recordsOf(loaded.infra)).toMatchObject([
      { ttl: 120, settings: { adopt: true }, balancer: { settings: { plan: 'lb21' } } },
    ]);
  });

  test('in a rehearsal has a stand-in, and no account for DNS', async () => {
    const { infra, errors } = await shop(2, {}, {}, { provider: 'container' });
    expect([errors, [...infra.accounts.keys()].sort()]).toEqual([[], ['container', 'local']]);
    expect([infra.balancers.get('main-front').account.name, infra.zones.get('example.com').account]).toEqual([
      'container',
      undefined,
    ]);
  });
});
