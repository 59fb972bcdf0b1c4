import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { quote } from '../../src/base/text/shell.js';
import { launcher } from '../support/command.js';
import { exampleInfra, filesBelow } from '../support/infra.js';
import { codes, tracedInfra } from './support.js';

test('the example releases v2, and leaves its record', async () => {
  const infra = exampleInfra('graph');
  const { exitCode, stdout, all } = await infra.run('workflow run release --input tag=v2');
  expect(exitCode, all).toBe(0);
  expect(stdout).toContain('released v2');
  expect(infra.readOn('app-1', 'release')).toBe('v2\n');

  const { run, status, items } = await infra.ok('workflow status release');
  expect([status, ...new Set(items.map((item) => item.status))]).toEqual(['succeeded', 'finished']);
  expect((await infra.ok('workflow list')).items).toMatchObject([
    { name: 'release', inputs: ['tag'], runs: [{ id: run, status: 'succeeded' }] },
    { name: 'verify', runs: [] },
  ]);
  expect((await infra.run(`logs announce --run ${run}`)).stdout).toBe('released v2');
});

test('a failed attempt is tried again, with longer pauses', async () => {
  const infra = tracedInfra();
  const local = `${infra.note('try')}; [ "$(wc -l <trace)" -ge 3 ]`;
  infra.workflow('w', { operations: { flaky: { local, retry: { attempts: 5, delay: '10ms', backoff: 3 } } } });
  const { stderr } = await infra.ok('workflow run w');
  expect(infra.trace()).toHaveLength(3);
  expect(stderr.match(/attempt \d of 5 in \w+/g)).toEqual(['attempt 2 of 5 in 10ms', 'attempt 3 of 5 in 30ms']);
});

test('a timeout stops a script, on a server and here', async () => {
  const infra = tracedInfra(['a']);
  await infra.ok('server create');
  const script = 'sleep 600 & echo $! >"$VAR_FILE"; wait';
  const limits = (name) => ({ timeout: '8s', vars: { file: infra.path(name) } });
  infra.workflow('w', {
    on_failure: 'continue',
    operations: {
      there: { script, ...limits('there') },
      here: { local: script, ...limits('here') },
      other: { local: 'true' },
    },
  });
  const result = await infra.json('workflow run w');
  expect([result.exitCode, ...codes(result)]).toEqual([1, 'operation_timeout', 'operation_timeout']);
  expect(result.statuses['workflow/w/other']).toBe('changed');
  // On a very busy machine the time may be up before a script has started.
  for (const name of ['there', 'here'].filter((each) => existsSync(infra.path(each))))
    await expect.poll(() => existsSync(`/proc/${infra.read(name).trim()}/cwd`), { timeout: 60_000 }).toBe(false);
});

test("a workflow's own timeout covers all its attempts", async () => {
  const infra = tracedInfra();
  infra.workflow('w', {
    timeout: '200ms',
    retry: { attempts: 9, delay: 0 },
    operations: { slow: { local: 'sleep 600' } },
  });
  expect((await infra.json('workflow run w')).errors).toMatchObject([
    { code: 'operation_timeout', message: 'the workflow w has used up its timeout of 200ms' },
  ]);
});

test.each([
  ['stop', [], 'skipped'],
  ['continue', ['free'], 'changed'],
])('on_failure: %s', async (policy, trace, status) => {
  const infra = tracedInfra();
  infra.workflow('w', {
    on_failure: policy,
    parallel_limit: 1,
    operations: {
      bad: { local: 'exit 3' },
      after: { local: infra.note('after'), needs: ['bad'] },
      free: { local: infra.note('free') },
    },
  });
  const result = await infra.json('workflow run w');
  expect(result.statuses).toEqual({
    'workflow/w/bad': 'failed',
    'workflow/w/after': 'skipped',
    'workflow/w/free': status,
  });
  expect([result.exitCode, infra.trace()]).toEqual([1, trace]);
});

test('a rollback undoes what finished in reverse, and its own failure hides nothing', async () => {
  const infra = tracedInfra();
  const undo = (name, more = '') => ({ local: `${infra.note(`undo ${name}`)}${more}` });
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      one: {
        local: 'echo old=v1 >>"$PROVISIONING_OUTPUT"',
        rollback: { ...undo('one to $VAR_OLD'), vars: { old: '${{ operations.one.outputs.old }}' } },
      },
      two: { local: 'true', needs: ['one'], rollback: undo('two', '; exit 7') },
      three: { local: 'true', needs: ['two'], rollback: undo('three') },
      bad: { local: 'test -e fixed || exit 3', needs: ['three'], rollback: undo('bad') },
    },
  });
  const result = await infra.json('workflow run w');
  expect(infra.trace()).toEqual(['undo three', 'undo two', 'undo one to v1']);
  expect(result).toMatchObject({ exitCode: 1, status: 'failed' });
  expect(result.errors.map(({ step, message }) => [step, message])).toEqual([
    ['workflow/w/bad', 'script exited with 3'],
    ['rollback/w/two', 'script exited with 7'],
  ]);

  infra.write({ fixed: '' });
  expect(Object.values((await infra.ok('workflow resume')).statuses)).toEqual(Array(4).fill('changed'));
});

test('a canary that turns unhealthy stops the rollout, also on a retry, and is rolled back', async () => {
  const infra = tracedInfra(['a', 'b', 'c']);
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      up: { run: 'server create' },
      deploy: {
        needs: ['up'],
        batch: [1, '100%'],
        retry: { attempts: 2, delay: 0 },
        health: { command: 'test ! -e "$HOME/broken"', timeout: '200ms' },
        script: `touch "$HOME/broken"; ${infra.note('deploy $PROVISIONING_HOSTNAME')}`,
        rollback: { script: infra.note('undo $PROVISIONING_HOSTNAME') },
      },
    },
  });
  const result = await infra.json('workflow run w');
  expect(infra.trace()).toEqual(['deploy a', 'undo a']);
  expect([result.exitCode, result.status, ...codes(result)]).toEqual([
    1,
    'rolled_back',
    'unhealthy',
    'rollout_stopped',
  ]);
  expect(result.statuses['workflow/w/deploy/c']).toBe('skipped');
});

test('a failure within the budget leaves the operation successful, with the outputs of the others', async () => {
  const infra = tracedInfra(['a', 'b']);
  infra.workflow('w', {
    operations: {
      up: { run: 'server create' },
      ask: {
        needs: ['up'],
        batch: 1,
        max_failures: '50%',
        script: '[ $PROVISIONING_HOSTNAME != a ]\necho who=$PROVISIONING_HOSTNAME >>"$PROVISIONING_OUTPUT"',
      },
      tell: {
        vars: {
          any: '${{ operations.ask.outputs.who }}',
          b: '${{ operations.ask.servers.b.outputs.who }}',
          ip: '${{ servers.a.public_ip }}',
        },
        local: infra.note('$VAR_ANY $VAR_B $VAR_IP'),
      },
    },
  });
  const { warnings } = await infra.ok('workflow run w');
  expect(warnings).toEqual([expect.stringContaining('failed on a')]);
  expect(infra.trace()).toEqual([expect.stringMatching(/^b b 127\./)]);
});

test('nesting costs no concurrency', async () => {
  const infra = tracedInfra();
  infra.workflow('inner', {
    inputs: { n: { type: 'integer', maximum: 5 } },
    operations: {
      quick: { vars: { n: '${{ inputs.n }}' }, local: 'echo n=$((VAR_N + 1)) >>"$PROVISIONING_OUTPUT"' },
      slow: { local: `${infra.waitFor('told')}; ${infra.note('slow')}` },
    },
  });
  infra.workflow('w', {
    inputs: { n: { type: 'integer' } },
    operations: {
      count: { vars: { n: '${{ inputs.n }}' }, local: 'echo n=$VAR_N >>"$PROVISIONING_OUTPUT"' },
      call: { workflow: 'inner', with: { n: '${{ operations.count.outputs.n }}' }, needs: ['count'] },
      tell: {
        vars: { n: '${{ operations.call.operations.quick.outputs.n }}' },
        local: `${infra.note('$VAR_N')}; touch told`,
      },
      last: { local: infra.note('last'), needs: ['call'] },
    },
  });
  await infra.ok('workflow run w --input n=2');
  expect(infra.trace()).toEqual(['3', 'slow', 'last']);
  expect((await infra.json('workflow run w --input n=6')).errors).toMatchObject([{ message: 'inputs.n must be <= 5' }]);
});

test('operations on one server take turns, and those on others do not wait', async () => {
  const files = { 'library/taskservs/app/default/install.sh': 'mkdir "$HOME/busy"; sleep 0.5; rmdir "$HOME/busy"' };
  const infra = tracedInfra(['a', 'b'], { files, server: { taskservs: ['app'] } });
  await infra.ok('server create');
  const busy = files['library/taskservs/app/default/install.sh'];
  infra.workflow('w', {
    operations: {
      waits: { servers: ['b'], script: infra.waitFor('done') },
      install: { run: 'taskserv install app --server a' },
      again: { run: 'taskserv install app --server a' },
      script: { servers: ['a'], script: busy },
      done: { local: 'touch done', needs: ['install', 'again', 'script'] },
    },
  });
  const { statuses } = await infra.ok('workflow run w');
  expect([statuses['workflow/w/install'], statuses['workflow/w/again']]).toEqual(['changed', 'unchanged']);
});

test('values stay text, and secrets stay out of all that is shown or stored', async () => {
  const odd = `two  words; $(touch pwned) 'x" \${{ env.HOME }}`;
  const infra = tracedInfra(['a'], { env: { ODD: odd } });
  const show = 'echo "got $VAR_TOKEN"; echo made=made-secret >>"$PROVISIONING_OUTPUT"; echo made-secret';
  const secretive = { vars: { token: '${{ inputs.token }}' }, outputs: { made: { secret: true } } };
  infra.workflow('w', {
    inputs: { token: { type: 'string', secret: true } },
    operations: {
      here: { ...secretive, local: show.replaceAll('made-secret', 'made-here') },
      up: { run: 'server create' },
      there: { ...secretive, script: show, needs: ['up'] },
      echo: { run: "server exec -- printf '%s' ${{ env.ODD }} '>~/odd'", needs: ['up'] },
    },
  });
  const { all } = await infra.ok('workflow run w --input token=hunter2-token');
  expect(infra.readOn('a', 'odd')).toBe(odd);
  expect(all.match(/got \*\*\*$/gm)).toHaveLength(2);
  expect(all + JSON.stringify(filesBelow(infra.path('.provisioning/runs')))).not.toMatch(
    /hunter2|made-secret|made-here/,
  );
});

test('a rehearsal holds for the commands that a local script starts', async () => {
  const infra = tracedInfra(['a'], { server: { provider: 'static', network_public_ip: '127.0.0.1' } });
  const local = `${[process.execPath, launcher].map(quote).join(' ')} server list --json >listed`;
  infra.workflow('w', { operations: { ask: { local } } });
  await infra.ok('workflow run w --provider local');
  expect(JSON.parse(infra.read('listed')).items).toMatchObject([
    { hostname: 'a', provider: 'local', state: 'missing' },
  ]);
});

test('a command that would delete needs --yes, and one that fails names its step', async () => {
  const files = { 'library/taskservs/app/default/install.sh': 'echo no luck; exit 5' };
  const infra = tracedInfra(['a'], { files, server: { taskservs: ['app'] } });
  infra.workflow('up', { operations: { all: { run: 'apply' } } });
  infra.workflow('down', { operations: { all: { run: 'destroy' } } });
  expect((await infra.json('workflow run up')).errors).toMatchObject([
    { code: 'script_failed', step: 'workflow/up/all/taskserv/app/a', details: ['no luck'], log: expect.any(String) },
  ]);
  expect(codes(await infra.json('workflow run down'))).toEqual(['needs_confirmation']);
  expect((await infra.ok('workflow resume --yes')).statuses['workflow/down/all/server/a']).toBe('changed');
});
