import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { servicedInfra } from './support.js';

/** Its health check notes each pass, and fails on a server that has the file `broken`. */
async function limited(manifest) {
  const infra = servicedInfra(['a', 'b', 'c']);
  const health = [{ command: `test ! -e "$HOME/broken" && ${infra.note('up $PROVISIONING_HOSTNAME')}`, timeout: '3s' }];
  infra.write({
    'library/taskservs/app/package.yaml': { services: { app: { unit: 'provisioning-test-app' } }, health, ...manifest },
  });
  infra.standIn('systemctl', `[ $1 != is-active ] || exec echo active\n${infra.note('down $PROVISIONING_HOSTNAME')}`);
  await infra.ok('apply');
  infra.write({ trace: '' });
  return infra;
}

const oneByOne = (hostnames) => hostnames.flatMap((hostname) => [`down ${hostname}`, `up ${hostname}`]);

test("service restart keeps to a taskserv's max_unavailable, and stops at a server that stays unhealthy", async () => {
  const infra = await limited({ max_unavailable: 1 });
  await infra.ok('service restart app');
  const order = infra.trace().flatMap((line) => /^down (.*)/.exec(line)?.[1] ?? []);
  expect([order.toSorted(), infra.trace()]).toEqual([['a', 'b', 'c'], oneByOne(order)]);

  await infra.ok(['server', 'exec', '--', 'touch "$HOME/broken"']);
  const { steps } = await infra.json('service restart app');
  expect(steps.map(({ status }) => status).sort()).toEqual(['failed', 'skipped', 'skipped']);
  expect(infra.trace().slice(6)).toEqual([expect.stringMatching(/^down/)]);
});

test('service restart goes in batches', async () => {
  const infra = await limited({});
  infra.workflow('w', { operations: { roll: { run: 'service restart app', batch: 1, skip_health: true } } });
  await infra.ok('workflow run w');
  expect(infra.trace()).toEqual(oneByOne(['a', 'b', 'c']));
});

test("server restart keeps to a taskserv's max_unavailable, also for servers that do not answer", async () => {
  const infra = await limited({ max_unavailable: 1 });
  await infra.ok(['server', 'exec', '--', 'touch "$HOME/broken"']);
  for (const isStopped of [false, true]) {
    if (isStopped) await infra.ok('server stop --all');
    const result = await infra.json('server restart');
    expect(result.steps.map(({ status }) => status).sort()).toEqual(['failed', 'skipped', 'skipped']);
    expect(result.errors).toMatchObject([{ message: expect.stringContaining('the taskserv app did not recover') }]);
  }
  const states = (await infra.ok('server list')).items.map(({ state }) => state);
  expect(states.sort()).toEqual(['running', 'stopped', 'stopped']);
});

test("server restart rolls a cluster's members one by one, and none while another is unhealthy", async () => {
  const infra = servicedInfra(['a', 'b', 'c']);
  infra.write({
    'library/clusters/ring/package.yaml': { health: [{ command: 'test ! -e "$HOME/broken"', timeout: '3s' }] },
    'library/clusters/ring/default/install.sh': 'true',
  });
  infra.edit(({ servers }) => servers.forEach((server) => (server.clusters = ['ring'])));
  await infra.ok('apply');
  const { stderr } = await infra.ok('server restart');
  const turns = stderr.match(/(?<=^\[server\/.\] )(restarting|updated)/gm);
  expect(turns, stderr).toEqual(Array(3).fill(['restarting', 'updated']).flat());

  writeFileSync(infra.on('c', 'broken'), '');
  expect(await infra.json('server restart a')).toMatchObject({
    exitCode: 1,
    errors: [{ code: 'too_many_unavailable' }],
    stderr: expect.not.stringContaining('restarting'),
  });
});

test('service restart drains the server of a disruptive package', async () => {
  const infra = servicedInfra(['a']);
  const manifest = {
    services: { app: { unit: 'provisioning-test-app' } },
    disruptive: true,
    hooks: { drain: 'drain.sh', undrain: 'undrain.sh' },
  };
  infra.write({
    'library/taskservs/app/package.yaml': manifest,
    'library/taskservs/app/default/drain.sh': infra.note('drain'),
    'library/taskservs/app/default/undrain.sh': infra.note('undrain'),
  });
  infra.standIn('systemctl', `[ $1 != is-active ] || exec echo active\n${infra.note('restart')}`);
  await infra.ok('apply');
  await infra.ok('service restart app');
  expect(infra.trace()).toEqual(['drain', 'restart', 'undrain']);
});
