// `server replace` of several servers, with something going wrong in between.
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { waitUntil } from '../support/infra.js';
import { MEMBERSHIP, ring } from './ring.js';

const ALL = ['n1', 'n2', 'n3'];

async function formed(options) {
  const infra = ring(3, options);
  infra.write({ 'library/taskservs/tool/default/install.sh': 'true' });
  infra.edit((settings) => (settings.defaults_servers = { ...settings.defaults_servers, taskservs: ['tool'] }));
  await infra.ok('apply');
  infra.news();
  return infra;
}

/** Marks the servers as they are now. Returns a function that lists those which have not been made anew since. */
function witness(infra, hostnames = ALL) {
  for (const hostname of hostnames) writeFileSync(infra.on(hostname, 'witness'), '');
  return () => hostnames.filter((hostname) => existsSync(infra.on(hostname, 'witness')));
}

test('a killed replace goes on without replacing a finished server again, and the next one starts afresh', async () => {
  const infra = await formed();
  writeFileSync(infra.flag('hold-n2'), '');
  const killed = infra.run('server replace --all --yes');
  await waitUntil(() => infra.trace().at(-1) === 'begin n2');
  killed.kill('SIGKILL');
  await killed;
  rmSync(infra.flag('hold-n2'));
  const kept = witness(infra);
  infra.news();

  await infra.ok('server replace --all --yes');
  expect(kept()).toEqual(['n1', 'n2']);
  expect(infra.news(MEMBERSHIP).filter((line) => /^(evict n1|bootstrap)/.test(line))).toEqual([]);
  expect(new Set(ALL.map((hostname) => infra.readOn(hostname, 'id'))).size).toBe(1);
  await infra.ok('plan --exit-code');

  await infra.ok('server replace --all --yes');
  expect(kept()).toEqual([]);
});

test.each([true, false])(
  'a member that falls sick meanwhile stops the next replacement (roster: %s)',
  async (admits) => {
    const infra = await formed({ admits });
    const kept = witness(infra);
    writeFileSync(infra.flag('hold-n1'), '');
    const replacing = infra.run('server replace n1 n2 --yes');
    await waitUntil(() => infra.trace().at(-1) === 'begin n1');
    infra.sicken('n3');
    rmSync(infra.flag('hold-n1'));
    expect(await replacing).toMatchObject({ exitCode: 1, all: expect.stringContaining('n3 is unhealthy') });
    expect(kept()).toEqual(['n2', 'n3']);
  },
);

test('a replace that failed halfway goes on with the server that is out, before its peers change', async () => {
  const infra = await formed();
  infra.edit(({ clusters }) => (clusters.ring.vars.second = '${{ servers.n2.private_ip }}'));
  await infra.ok('apply');
  writeFileSync(infra.flag('fail-n2'), '');
  expect((await infra.json('server replace --all --yes')).exitCode).toBe(1);
  rmSync(infra.flag('fail-n2'));
  // As after a kill between its deletion and its creation.
  await infra.ok('server delete n2 --yes');
  const kept = witness(infra, ['n1', 'n3']);
  infra.news();

  expect((await infra.ok('server replace --all --yes')).warnings).toEqual([
    expect.stringContaining('not replace n1 again'),
  ]);
  expect([infra.news(/^end/), kept()]).toEqual([['end n2', 'end n3'], ['n1']]);
});

test('a mended script finishes the replacement that it had failed', async () => {
  const infra = await formed();
  writeFileSync(infra.flag('fail-n2'), '');
  expect((await infra.json('server replace --all --yes')).exitCode).toBe(1);
  rmSync(infra.flag('fail-n2'));
  infra.write({ 'library/clusters/ring/default/mended': '' });
  const kept = witness(infra);
  await infra.ok('server replace --all --yes');
  expect(kept()).toEqual(['n1', 'n2']);
  await infra.ok('plan --exit-code');
});

test('once another command has finished a server, a replace makes it anew', async () => {
  const infra = await formed();
  writeFileSync(infra.flag('fail-n1'), '');
  expect((await infra.json('server replace n1 --yes')).exitCode).toBe(1);
  rmSync(infra.flag('fail-n1'));
  await infra.ok('cluster install');
  const kept = witness(infra);
  await infra.ok('server replace n1 --yes');
  expect(kept()).toEqual(['n2', 'n3']);
});

test('a replaced server rejoins although its peers cannot be updated', async () => {
  const infra = await formed();
  infra.write({ 'library/clusters/ring/package.yaml': { version: '0.9.0' } });
  expect(await infra.json('server replace n3 --yes')).toMatchObject({
    exitCode: 1,
    statuses: { 'cluster/ring/n1': 'failed', 'cluster/ring/n3': 'changed' },
  });
});

test('with --bootstrap, each server joins the new cluster once, after it was made anew', async () => {
  const infra = await formed();
  await infra.ok('server replace --all --bootstrap n2 --yes');
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n2', 'admit n1 on n2', 'admit n3 on n1']);
  expect(new Set(ALL.map((hostname) => infra.readOn(hostname, 'id'))).size).toBe(1);
});

test('a plan does not promise that the peers stay as they are, since the address may change', async () => {
  const template = '{% for member in cluster.members %}{{ member.ip_addresses.priv }} {% endfor %}';
  const infra = await formed({ files: { 'members.j2': template } });
  const { steps } = await infra.ok('server replace n1 --plan');
  expect(steps.find(({ id }) => id === 'cluster/ring/n2')).toMatchObject({
    action: 'unknown',
    reason: 'the address of n1 is not known yet',
  });
});
