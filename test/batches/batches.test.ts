import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countOf, splitIntoBatches } from '../../src/rollout/shares.js';
import { waitUntil } from '../support/infra.js';
import { codes, progressOf, tracedInfra } from '../workflows/support.js';

const upTo = (length) => Array.from({ length }, (_, index) => index);

test('sizes are counts or shares of all servers, and the last repeats', () => {
  expect(splitIntoBatches(upTo(20), [1, '10%', '40%']).map(({ length }) => length)).toEqual([1, 2, 8, 8, 1]);
  expect(splitIntoBatches(upTo(3), ['10%'])).toEqual([[0], [1], [2]]);
  expect([0, 2, '0%', '19%', '20%'].map((amount) => countOf(amount, 5))).toEqual([0, 2, 0, 0, 1]);
});

test('every server is in exactly one batch, in order', () => {
  const size = fc.oneof(
    fc.integer({ min: 1, max: 30 }),
    fc.integer({ min: 1, max: 100 }).map((share) => `${share}%`),
  );
  const property = fc.property(fc.nat(200), fc.array(size, { minLength: 1 }), (total, sizes) => {
    expect(splitIntoBatches(upTo(total), sizes).flat()).toEqual(upTo(total));
  });
  fc.assert(property, { seed: 1 });
});

test('server exec goes in batches, within its budget and behind the health checks', async () => {
  const files = {
    'library/taskservs/app/package.yaml': { health: [{ command: 'test ! -e "$HOME/broken"', timeout: '3s' }] },
    'library/taskservs/app/default/install.sh': 'echo fine >"$HOME/kind"',
  };
  const infra = tracedInfra(['a', 'b', 'c'], { files, server: { taskservs: ['app'] } });
  await infra.ok('apply');
  const exec = (flags, command) => infra.json(['server', 'exec', ...flags.split(' '), '--', command]);

  const grouped = await infra.run(['server', 'exec', '--batch', '1,100%', '--pause', '10ms', '--', 'cat "$HOME/kind"']);
  expect(grouped).toMatchObject({ exitCode: 0, stdout: 'a, b, c:\n  | fine' });

  const canary = await exec('--batch 1,100%', 'exit 3');
  expect(canary.statuses).toEqual({
    'exec/a': 'failed',
    'batch/1': 'failed',
    'exec/b': 'skipped',
    'exec/c': 'skipped',
  });
  expect([canary.exitCode, ...codes(canary)]).toEqual([1, 'command_failed', 'rollout_stopped']);

  const budgeted = await exec('--batch 1 --max-failures 1', 'exit 3');
  expect(budgeted.statuses).toMatchObject({ 'exec/a': 'failed', 'exec/b': 'failed', 'exec/c': 'skipped' });

  const broken = await exec('--batch 1', 'touch "$HOME/broken"');
  expect([broken.exitCode, ...codes(broken)]).toEqual([1, 'unhealthy', 'rollout_stopped']);
  expect(['a', 'b'].map((hostname) => infra.readOn(hostname, 'broken'))).toEqual(['', undefined]);

  const health = infra.note('checked $PROVISIONING_HOSTNAME');
  await infra.ok(['server', 'exec', '--batch', '1', '--skip-health', '--health', health, '--', infra.note('ran')]);
  expect(infra.trace()).toEqual(['ran', 'checked a', 'ran', 'checked b', 'ran', 'checked c']);
});

test.each(['--batch 0', '--batch 1,,2', '--batch 101%', '--pause 1s'])('server exec refuses %s', async (flags) => {
  const result = await tracedInfra(['a']).json(`server exec ${flags} -- true`);
  expect([result.exitCode, ...codes(result)]).toEqual([2, 'usage']);
});

test('a pause comes after the health checks of a batch, holds up the next, and does not follow the last', async () => {
  const infra = tracedInfra(['a', 'b']);
  await infra.ok('server create');
  const health = { command: infra.note('checked $PROVISIONING_HOSTNAME') };
  const operation = { script: infra.note('ran $PROVISIONING_HOSTNAME'), health, pause: '45m' };
  infra.workflow('two', { operations: { roll: { ...operation, batch: 1 } } });
  infra.workflow('one', { operations: { roll: { ...operation, batch: 1, servers: ['b'] } } });
  const paused = infra.run('workflow run two');
  const progress = progressOf(paused);
  await waitUntil(() => progress().includes('pausing for 45m'));
  expect(infra.trace()).toEqual(['ran a', 'checked a']);
  // The run is busy with nothing else, so this would give a batch that did not wait ample time to start.
  expect((await infra.ok('workflow status')).items).toMatchObject([{ status: 'running', finished_on: ['a'] }]);
  paused.kill('SIGINT');
  expect((await paused).exitCode).toBe(130);
  expect(infra.trace()).toEqual(['ran a', 'checked a']);
  await infra.ok('workflow run one');
  expect(infra.trace().slice(2)).toEqual(['ran b', 'checked b']);
});

/** Three servers with the taskserv `app`, whose script does this after it has noted its server. */
function withApp(script = '', server = {}) {
  const infra = tracedInfra(['a', 'b', 'c'], { server: { taskservs: ['app'], ...server } });
  infra.write({
    'library/taskservs/app/default/install.sh': `${infra.note('install $PROVISIONING_HOSTNAME')}\n${script}`,
  });
  return infra;
}

test('an install goes in batches, and its unhealthy canary is rolled back', async () => {
  const infra = withApp();
  infra.workflow('w', {
    on_failure: 'rollback',
    inputs: { wanted: { type: 'string' } },
    operations: {
      up: { run: 'server create' },
      deploy: {
        needs: ['up'],
        run: 'taskserv install app --force',
        batch: [1, '100%'],
        pause: '1ms',
        vars: { wanted: '${{ inputs.wanted }}' },
        health: { command: `[ "$VAR_WANTED" = good ] && ${infra.note('checked')}`, timeout: '200ms' },
        rollback: { script: infra.note('undo $PROVISIONING_HOSTNAME') },
      },
    },
  });
  const bad = await infra.json('workflow run w --input wanted=bad');
  expect([bad.exitCode, bad.status, ...codes(bad)]).toEqual([1, 'rolled_back', 'unhealthy', 'rollout_stopped']);
  expect(bad.statuses['workflow/w/deploy/taskserv/app/b']).toBe('skipped');
  expect(infra.trace()).toEqual(['install a', 'undo a']);

  const good = await infra.ok('workflow run w --input wanted=good');
  const trace = infra.trace().slice(2);
  expect(trace.map((line) => line.replace(/ [bc]$/, ''))).toEqual([
    'install a',
    'checked',
    'install',
    'install',
    'checked',
    'checked',
  ]);
  expect(good.stderr.match(/pausing/g)).toHaveLength(1);
});

test('a canary is rolled back also where its batches are given as flags', async () => {
  const infra = withApp('[ $PROVISIONING_HOSTNAME = a ]');
  await infra.ok('server create');
  const rollback = { script: infra.note('undo $PROVISIONING_HOSTNAME') };
  infra.workflow('w', { on_failure: 'rollback', operations: { all: { run: 'apply --batch 1', rollback } } });
  expect((await infra.json('workflow run w')).status).toBe('rolled_back');
  expect(infra.trace()).toEqual(['install a', 'install b', 'undo a']);
});

test('a command succeeds as an operation within its budget, and stops beyond it', async () => {
  const infra = withApp('[ $PROVISIONING_HOSTNAME = c ]');
  const roll = (budget) => ({ operations: { all: { run: 'apply', batch: 1, max_failures: budget } } });
  infra.workflow('tight', roll(1));
  infra.workflow('loose', roll('67%'));
  expect(codes(await infra.json('workflow run tight'))).toEqual(['script_failed', 'script_failed', 'rollout_stopped']);
  expect(infra.trace()).toEqual(['install a', 'install b']);
  const { warnings } = await infra.ok('workflow run loose');
  expect(warnings).toEqual(['workflow/loose/all failed on a and b, which is within its budget of 2']);
  expect(infra.trace().slice(2)).toEqual(['install a', 'install b', 'install c']);
});

test('server restart goes in batches', async () => {
  const infra = tracedInfra(['a', 'b', 'c']);
  await infra.ok('server create');
  const health = { command: '[ $PROVISIONING_HOSTNAME != b ]', timeout: '200ms' };
  infra.workflow('w', { operations: { roll: { run: 'server restart', batch: 1, health } } });
  expect((await infra.json('workflow run w')).statuses).toEqual({
    'workflow/w/roll': 'failed',
    'workflow/w/roll/server/a': 'changed',
    'workflow/w/roll/server/b': 'changed',
    'workflow/w/roll/health/b': 'failed',
    'workflow/w/roll/batch/2': 'failed',
    'workflow/w/roll/server/c': 'skipped',
  });
});

test('batches follow what the installs wait for, and are refused where no order of servers can', async () => {
  const infra = withApp();
  infra.write({ 'library/taskservs/db/default/install.sh': 'true' });
  const after = (hostname, name = 'app') => ({ name: 'app', needs: [`taskserv/${name}/${hostname}`] });
  infra.edit(({ servers: [a] }) => void (a.taskservs = [after('c')]));
  const { step } = await infra.ok('apply --batch 1,2 --check');
  expect(['c', 'a', 'b'].map((hostname) => step[`taskserv/app/${hostname}`].reason)).toEqual([
    'batch 1',
    'batch 2',
    'batch 2',
  ]);
  await infra.ok('apply --batch 1');
  expect(infra.trace()).toEqual(['install c', 'install a', 'install b']);

  infra.edit(({ servers: [a, b] }) => {
    [a.taskservs, b.taskservs] = [
      ['db', after('b', 'db')],
      ['db', after('a', 'db')],
    ];
  });
  expect(await infra.json('apply --batch 1 --check')).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'cycle', message: expect.stringContaining('cannot go in batches: a → b → a') }],
  });
  await infra.ok('taskserv install db --batch 1');
});

test("a cluster's newcomer goes before the members that change with it", async () => {
  const infra = tracedInfra(['a', 'b'], { server: { clusters: ['ring'] } });
  infra.write({
    'library/clusters/ring/default/install.sh.j2': `# {{ cluster.members | length }}\n${infra.note('$PROVISIONING_HOSTNAME')}`,
    'library/clusters/ring/default/admit.sh': 'true',
  });
  await infra.ok('apply --batch 1');
  infra.edit(({ servers }) => void servers.push({ hostname: 'c', clusters: ['ring'] }));
  await infra.ok('apply --batch 1');
  expect(infra.trace()).toEqual(['a', 'b', 'c', 'a', 'b']);
});
