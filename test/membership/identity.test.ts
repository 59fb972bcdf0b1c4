import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MEMBERSHIP, ring } from './ring.js';

const HOSTS = ['n1', 'n2', 'n3'];

const away = (infra, ...hostnames) =>
  infra.edit(({ servers }) => servers.forEach((server) => (server.maintenance = hostnames.includes(server.hostname))));
const ids = (infra) => HOSTS.map((host) => infra.readOn(host, 'id'));
const codes = ({ errors }) => [...new Set(errors.map(({ code }) => code))];

/** n1 holds the first cluster, and n2 and n3 one that was started while it was away. */
async function split() {
  const infra = ring(3);
  await infra.apply();
  away(infra, 'n1');
  await infra.apply('--bootstrap n2 --force');
  away(infra);
  infra.news();
  return infra;
}

test('a failed founder that comes back while the others are away does not start a second cluster', async () => {
  const infra = ring(3);
  writeFileSync(infra.flag('fail-n1'), '');
  await infra.json('apply');
  rmSync(infra.flag('fail-n1'));
  away(infra, 'n1');
  await infra.apply('--bootstrap n2');
  away(infra, 'n2', 'n3');
  expect(codes(await infra.json('apply --yes'))).toEqual(['bootstrap_refused']);
  away(infra);
  await infra.ok('apply');
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n2', 'admit n3 on n2', 'admit n1 on n2']);
});

test('an unfinished bootstrap does not resume once another server holds data', async () => {
  const infra = ring(2);
  writeFileSync(infra.flag('fail-n1'), '');
  await infra.json('apply');
  rmSync(infra.flag('fail-n1'));
  writeFileSync(infra.on('n2', 'id'), 'started by hand');
  expect((await infra.json('apply')).errors).toMatchObject([{ message: expect.stringContaining('its data on n2') }]);
  expect(infra.news(MEMBERSHIP)).toEqual([]);
});

test('moving members into a new cluster needs a confirmation', async () => {
  const infra = ring(3);
  await infra.apply();
  const before = ids(infra);
  const { exitCode, errors } = await infra.json('apply --bootstrap n2 --force');
  expect([exitCode, errors[0].code, ids(infra)]).toEqual([2, 'needs_confirmation', before]);
  expect(errors[0].details).toEqual(HOSTS.map((host) => expect.stringContaining(`move ${host} out of`)));
});

test.each([
  ['the smaller', ['n1'], 1],
  ['the larger', ['n2', 'n3'], 0],
])('of two clusters, nobody is moved until --rejoin names %s and that is confirmed', async (_, moved, kept) => {
  const infra = await split();
  const before = ids(infra);
  for (const command of ['plan', 'apply --yes', 'cluster status', 'server replace n3 --yes'])
    expect(codes(await infra.json(command)), command).toEqual(['cluster_split']);
  const flags = moved.map((host) => `--rejoin ${host}`).join(' ');
  expect(codes(await infra.json(`apply ${flags}`))).toEqual(['needs_confirmation']);
  expect([ids(infra), infra.news()]).toEqual([before, []]);

  await infra.apply(flags);
  expect(ids(infra)).toEqual(HOSTS.map(() => before[kept]));
  await infra.ok('plan --exit-code');
});

test('clusters that were started before they had an identity are told apart too', async () => {
  const infra = await split();
  for (const host of HOSTS) {
    for (const name of ['record', 'roster']) {
      const file = infra.on(host, `.local/state/provisioning/members/${host}/cluster.ring/${name}`);
      writeFileSync(file, readFileSync(file, 'utf8').replace(/,"cluster":"\w+"|"cluster":"\w+",/, ''));
    }
  }
  expect(codes(await infra.json('apply --yes'))).toEqual(['cluster_split']);
  const [, kept] = ids(infra);
  await infra.apply('--rejoin n1');
  expect(ids(infra)).toEqual([kept, kept, kept]);
});

test('the member of the other cluster can be replaced instead', async () => {
  const infra = await split();
  const [, kept] = ids(infra);
  await infra.ok('server replace n1 --yes');
  expect(ids(infra)).toEqual([kept, kept, kept]);
});
