// A plan says what the command would do or refuse, and changes nothing.
import { expect, test } from 'vitest';
import { ring } from './ring.js';

async function formed(size) {
  const infra = ring(size);
  await infra.ok('apply');
  infra.news();
  return infra;
}

const plannedIn = ({ steps }) =>
  steps.filter(({ status }) => status === 'planned').map(({ id, action }) => `${action} ${id}`);

test('a plan fails where a member is unavailable, and for the same reason as the apply', async () => {
  const infra = await formed(3);
  infra.sicken('n3');
  infra.release(2);
  const refused = {
    exitCode: 1,
    errors: [{ code: 'too_many_unavailable', message: expect.stringContaining('n3 is unhealthy') }],
  };
  expect(await infra.json('apply --server n1')).toMatchObject({ ...refused, plan: refused });
  // A plan that includes the sick member may be its repair.
  await infra.ok('plan');
  expect(infra.news()).toEqual([]);
});

test('a plan runs the probes, and fails where they would refuse a bootstrap', async () => {
  const infra = ring(2);
  await infra.ok('server create');
  infra.write({ '.provisioning/local/n2/home/id': 'older' });
  const { exitCode, all } = await infra.json('plan');
  expect([exitCode, all]).toEqual([1, expect.stringContaining('probe.sh found its data on n2')]);
});

test('removals take --plan, which needs no confirmation and removes nothing', async () => {
  const infra = await formed(2);
  expect(plannedIn(await infra.ok('server delete n2 --plan'))).toEqual(
    expect.arrayContaining(['delete evict/ring/n2', 'delete server/n2']),
  );
  expect(plannedIn(await infra.ok('cluster uninstall ring --server n2 --plan'))).toContain('delete cluster/ring/n2');
  expect(plannedIn(await infra.ok('server replace n1 --plan'))).toEqual(
    expect.arrayContaining(['delete evict/ring/n1', 'replace server/n1', 'create cluster/ring/n1']),
  );
  expect(plannedIn(await infra.ok('destroy --plan'))).toEqual(
    expect.arrayContaining(['delete server/n1', 'delete server/n2']),
  );
  expect(infra.news()).toEqual([]);
  await infra.ok('plan --exit-code');
});

test('a plan warns where only its own changes could let the real run go on', async () => {
  const infra = ring(3);
  infra.write({ 'library/taskservs/tool/default/install.sh': 'true' });
  infra.edit((settings) => (settings.defaults_servers = { ...settings.defaults_servers, taskservs: ['tool'] }));
  await infra.ok('apply');
  infra.sicken('n3');
  infra.write({ 'library/taskservs/tool/default/install.sh': 'true; true' });
  expect((await infra.ok('plan')).warnings).toEqual([expect.stringContaining('n3 is unhealthy')]);
});

test('a plan checks the health that --prune and --batch wait for', async () => {
  const infra = ring(3, { admits: false });
  await infra.ok('apply');
  infra.sicken('n1');
  infra.edit(({ servers }) => servers.pop());
  const unhealthy = { exitCode: 1, errors: expect.arrayContaining([expect.objectContaining({ code: 'unhealthy' })]) };
  expect(await infra.json('apply --prune --yes')).toMatchObject({ ...unhealthy, plan: unhealthy });
  expect(await infra.json('plan --batch 1')).toMatchObject(unhealthy);
});
