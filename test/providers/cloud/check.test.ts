import { expect, test } from 'vitest';
import { loadProviderType } from '../../../src/providers/registry.js';
import { NETWORK, publicKey } from '../contract/world.js';

const SERVER = { hostname: 'web', zone: 'a', plan: 'b', image: 'c' };
const networked = { network: NETWORK };
const rule = (fields) => ({ firewall: [{ port: 22 }, fields] });
const storage = (name, size_gb = 10) => ({ name, size_gb });

const check = async (type, server, account = {}, unknown = []) =>
  (await loadProviderType(type)).check({ ...SERVER, ...server }, account, unknown);

test.each([
  ['hetzner', { plan: undefined }, {}, 'plan', 'needs `plan`'],
  ['hetzner', { hostname: 'web_1' }, {}, 'hostname', 'up to 63 letters'],
  ['hetzner', { hostname: `${'a'.repeat(40)}.${'b'.repeat(23)}` }, {}, 'hostname', 'up to 63 letters'],
  ['hetzner', { network_public_ip: '192.0.2.1' }, {}, 'network_public_ip', 'chooses the public address'],
  ['hetzner', { root_size_gb: 40 }, {}, 'root_size_gb', 'the plan decides'],
  ['cloudscale', { root_size_gb: 9 }, {}, 'root_size_gb', 'at least 10 GB'],
  ['aws', { user_data: 'ä'.repeat(8193) }, {}, 'user_data', 'at most 16 KiB'],
  ['aws', { ssh_keys: [publicKey(), '~/.ssh/id_ed25519.pub'] }, {}, 'ssh_keys', 'Entry 2'],
  ['aws', { ssh_keys: [`${publicKey()}\n${publicKey()}`] }, {}, 'ssh_keys', 'Entry 1'],
  ['aws', { ssh_keys: [publicKey().replace('ed25519', 'rsa')] }, {}, 'ssh_keys', 'Entry 1'],
  ['hetzner', { storages: [storage('a', 9)] }, {}, 'storages', 'at least 10 GB'],
  ['upcloud', { storages: [storage('a', 4097)] }, {}, 'storages', 'at most 4096 GB'],
  ['upcloud', { storages: [storage('a'), storage('a')] }, {}, 'storages', 'Two storages are named a'],
  ['upcloud', { storages: [storage('a-')] }, {}, 'storages', 'must end in a letter or digit'],
  ['hetzner', {}, { network: { ...NETWORK, existing: 'a' } }, 'provider', 'not both'],
  ...['10.0.0.0/25', '10.0.0.1/24', '192.0.2.0/24', 'fd00::/16', '10/8'].map((range) => [
    'hetzner',
    {},
    { network: { range } },
    'provider',
    range,
  ]),
  ['hetzner', { network_private_ip: '10.0.0.2' }, {}, 'network_private_ip', 'needs a private network'],
  ['hetzner', { network_private_ip: '10.0.1.2' }, networked, 'network_private_ip', 'outside the network'],
  ['hetzner', { network_private_ip: 'db.internal' }, networked, 'network_private_ip', 'must be an IPv4 address'],
  ['hetzner', { network_private_ip: '10.0.0.1' }, networked, 'network_private_ip', 'for itself'],
  ['hetzner', { network_private_ip: '10.0.0.255' }, networked, 'network_private_ip', 'for itself'],
  [
    'aws',
    { network_private_ip: '10.0.7.3' },
    { network: { range: '10.0.0.0/16' } },
    'network_private_ip',
    'for itself',
  ],
  ['hetzner', rule({ protocol: 'icmp', port: 1 }), {}, 'firewall', 'has no port'],
  ...['90-80', '0', '1-70000'].map((port) => ['hetzner', rule({ port }), {}, 'firewall', 'not a range of ports']),
  ['hetzner', rule({ from: [] }), {}, 'firewall', 'lets nobody in'],
  ...['office', '1.2.3/24', '::/129', 'fe80::1%eth0'].map((from) => [
    'hetzner',
    rule({ from: [from] }),
    {},
    'firewall',
    'not an address',
  ]),
  ['hetzner', rule({ from: ['192.0.2.7/24'] }), {}, 'firewall', 'not the start of a range'],
  ['hetzner', { firewall: [{ port: 22, protocol: 'udp' }] }, {}, 'firewall', 'shuts out SSH'],
  ['hetzner', { firewall: [{ port: 22 }], ssh: { port: 2222 } }, {}, 'firewall', 'shuts out SSH'],
  ['hetzner', { public_ip: false, ssh: { bastion: 'gate' } }, {}, 'public_ip', 'needs a private network'],
  ['hetzner', { public_ip: false }, networked, 'public_ip', 'cannot be reached'],
])('%s objects to %j on the account %j', async (type, server, account, key, words) => {
  expect(await check(type, server, account)).toMatchObject([{ key, message: expect.stringContaining(words) }]);
});

test.each([
  [{ firewall: [], ssh: { bastion: 'gate' } }, networked, []],
  [{ firewall: [{ port: '1-1024' }] }, {}, []],
  [{ public_ip: false }, { network: { existing: 'office' } }, []],
  [{ ssh_keys: [` ${publicKey()} a comment\n`] }, {}, []],
  [{ plan: undefined, firewall: [] }, {}, ['plan', 'ssh']],
  [{ network_private_ip: '10.0.0.2', public_ip: false }, { network: {} }, []],
])('takes %j on the account %j, with %j unknown', async (server, account, unknown) => {
  expect(await check('hetzner', server, account, unknown)).toEqual([]);
});

test('points to the taskserv where there is no firewall', async () => {
  expect(await check('cloudscale', { firewall: [] })).toMatchObject([
    { key: 'firewall', hint: expect.stringContaining('`firewall` taskserv') },
  ]);
});

test('does not quote a private key given as a public one', async () => {
  const objections = await check('hetzner', { ssh_keys: ['-----BEGIN OPENSSH PRIVATE KEY-----\nc2VjcmV0'] });
  expect(objections).toHaveLength(1);
  expect(JSON.stringify(objections)).not.toContain('c2VjcmV0');
});
