import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { waitUntil } from '../support/infra.js';
import { ring } from './ring.js';

/** n1 leads, and n2 and n3 work. Each has a taskserv that the hook needs. */
function prefetching() {
  const infra = ring(3, { manifest: { roles: ['lead', 'work'], hooks: { prefetch: 'prefetch.sh' } } });
  infra.write({
    'library/taskservs/base/default/install.sh': 'sleep 0.2; touch "$HOME/base"',
    'library/clusters/ring/default/prefetch.sh': `test -e "$HOME/base"
echo "prefetch $VAR_RELEASE $PROVISIONING_HOSTNAME" >>'${infra.flag('trace')}'
[ ! -e '${infra.flag('fail-prefetch')}' ]`,
  });
  infra.edit(({ servers }) => {
    for (const server of servers) {
      server.taskservs = ['base'];
      server.clusters = [{ name: 'ring', role: server.hostname === 'n1' ? 'lead' : 'work' }];
    }
  });
  return infra;
}

test('the newcomers prefetch while the first member starts the cluster, and only then', async () => {
  const infra = prefetching();
  const plan = await infra.json('plan');
  expect([plan.steps.filter(({ kind }) => kind === 'prefetch'), infra.trace()]).toEqual([[], []]);

  writeFileSync(infra.flag('hold-n1'), '');
  const applying = infra.apply(`--expect-plan ${plan.digest}`);
  await waitUntil(() => infra.trace().length === 3);
  expect(infra.news().sort()).toEqual(['begin n1', 'prefetch 1 n2', 'prefetch 1 n3']);
  rmSync(infra.flag('hold-n1'));
  await applying;
  expect(infra.readOn('n3', 'id')).toBe(infra.readOn('n1', 'id'));

  infra.release(2);
  await infra.apply();
  expect(infra.news(/^prefetch/)).toEqual([]);
});

test('a prefetch that fails is a warning, and the newcomer joins all the same', async () => {
  const infra = prefetching();
  writeFileSync(infra.flag('fail-prefetch'), '');
  writeFileSync(infra.flag('hold-n1'), '');
  const applying = infra.json('apply');
  await waitUntil(() => infra.trace().length === 3);
  rmSync(infra.flag('hold-n1'));
  const { exitCode, warnings } = await applying;
  expect(exitCode).toBe(0);
  expect(warnings).toContain('prefetch/ring/n2: prefetch.sh exited with 1');
  expect(infra.readOn('n2', 'id')).toBe(infra.readOn('n1', 'id'));
});

test('nothing is prefetched while the first member is in maintenance', async () => {
  const infra = prefetching();
  await infra.ok('server create');
  infra.edit(({ servers }) => (servers[0].maintenance = true));
  expect((await infra.json('apply')).exitCode).toBe(1);
  expect(infra.trace()).toEqual([]);
  expect((await infra.run('graph')).stdout).toMatch(/^(?![^]*prefetch)[^]*cluster\/ring\/n2/);
});

test('nothing is prefetched for a start that is refused, or ahead of a batch', async () => {
  const infra = prefetching();
  await infra.ok('server create');
  infra.write({ '.provisioning/local/n3/home/id': 'of another cluster' });
  expect((await infra.json('apply')).errors).toMatchObject([{ code: 'bootstrap_refused' }]);
  rmSync(`${infra.folder}/.provisioning/local/n3/home/id`);
  await infra.apply('--batch 1');
  expect(infra.news(/^(prefetch|end)/)).toEqual(['end n1', 'end n2', 'end n3']);
});
