import { appendFileSync, mkdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { newRun, runFolder, runIds } from '../../src/report/run-record.js';
import { Checkpoint } from '../../src/workflows/checkpoint.js';
import { waitUntil } from '../support/infra.js';
import { codes, progressOf, tracedInfra } from './support.js';

test('a resume after a kill repeats nothing, not even the scripts that went on without it', async () => {
  const infra = tracedInfra(['a', 'b']);
  const slow = (name) =>
    `${infra.note(`${name} began`)}; ${infra.waitFor('go')}; echo still here >/dev/stderr; echo from=${name} >>"$PROVISIONING_OUTPUT"`;
  infra.workflow('w', {
    inputs: { tag: { type: 'string' } },
    operations: {
      up: { run: 'server create' },
      first: { local: `${infra.note('first')}; echo from=first >>"$PROVISIONING_OUTPUT"` },
      there: {
        needs: ['up', 'first'],
        batch: 1,
        script: `[ $PROVISIONING_HOSTNAME != a ] || { ${infra.note('a')}; exit; }\n${slow('b')}`,
      },
      here: { needs: ['first'], local: slow('here') },
      last: {
        vars: {
          all: '${{ inputs.tag }} ${{ operations.first.outputs.from }} ${{ operations.there.outputs.from }} ${{ operations.here.outputs.from }}',
        },
        local: infra.note('$VAR_ALL'),
      },
    },
  });
  const killed = infra.run('workflow run w --input tag=v2');
  await waitUntil(() => infra.trace().length === 4);
  const second = await infra.json('workflow resume');
  expect([second.exitCode, ...codes(second)]).toEqual([4, 'lock_held']);
  killed.kill('SIGKILL');
  await killed;

  const { run, status, items } = await infra.ok('workflow status');
  expect(status).toBe('interrupted');
  expect(items.find(({ id }) => id === 'workflow/w/there')).toMatchObject({
    status: 'interrupted',
    finished_on: ['a'],
  });
  appendFileSync(infra.path(`.provisioning/runs/${run}/workflow.jsonl`), '\n{"event":"step","id":"workflow/w/la');

  const resumed = infra.run('workflow resume w --lock-timeout 1m');
  const progress = progressOf(resumed);
  await waitUntil(() => /reattached/.test(progress()) && /still runs as process/.test(progress()));
  infra.write({ go: '' });
  const { exitCode, all } = await resumed;
  expect(exitCode, all).toBe(0);
  expect(infra.trace().sort()).toEqual(['a', 'b began', 'first', 'here began', 'v2 first b here']);
  expect(await infra.ok('workflow status')).toMatchObject({ run, status: 'succeeded' });
});

test('an interruption rolls nothing back, and a rollback that was interrupted is finished', async () => {
  const infra = tracedInfra();
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      one: { local: infra.note('one'), rollback: { local: `${infra.note('undo one')}; ${infra.waitFor('undone')}` } },
      two: { local: 'true', needs: ['one'], rollback: { local: infra.note('undo two') } },
      bad: { local: `${infra.note('bad')}; ${infra.waitFor('go')}; exit 3`, needs: ['two'] },
    },
  });
  for (const [command, lines] of [
    ['workflow run w', 2],
    ['workflow resume', 5],
  ]) {
    const running = infra.run(command);
    await waitUntil(() => infra.trace().length === lines);
    running.kill('SIGINT');
    expect(await running).toMatchObject({
      exitCode: 130,
      stderr: expect.stringContaining('provisioning workflow resume'),
    });
    infra.write({ go: '' });
  }
  infra.write({ undone: '' });
  expect(await infra.json('workflow resume')).toMatchObject({
    exitCode: 1,
    status: 'rolled_back',
    errors: [{ step: 'workflow/w/bad', message: 'script exited with 3' }],
  });
  expect(infra.trace()).toEqual(['one', 'bad', 'bad', 'undo two', 'undo one', 'undo one']);
});

test('a resume after a kill in the middle of a rollback undoes each operation once', async () => {
  const infra = tracedInfra(['a']);
  const held = `${infra.note('undo two began')}; ${infra.waitFor('go')}; ${infra.note('undo two ended')}`;
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      one: { run: 'server create', rollback: { local: infra.note('undo one') } },
      two: { needs: ['one'], script: infra.note('two'), rollback: { script: held } },
      three: { needs: ['two'], local: 'true', rollback: { local: infra.note('undo three') } },
      bad: { needs: ['three'], local: `${infra.note('bad')}; exit 3` },
    },
  });
  const killed = infra.run('workflow run w');
  await waitUntil(() => infra.trace().includes('undo two began'));
  killed.kill('SIGKILL');
  await killed;

  const resumed = infra.run('workflow resume --lock-timeout 1m --json');
  const progress = progressOf(resumed);
  await waitUntil(() => progress().includes('reattached'));
  infra.write({ go: '' });
  expect(JSON.parse((await resumed).stdout)).toMatchObject({
    status: 'rolled_back',
    errors: [{ step: 'workflow/w/bad', message: 'script exited with 3' }],
  });
  expect(infra.trace()).toEqual(['two', 'bad', 'undo three', 'undo two began', 'undo two ended', 'undo one']);
});

test('operations that a kill left running are waited for, and rolled back with the rest', async () => {
  const infra = tracedInfra(['a']);
  const slow = (name) => `${infra.note(`${name} began`)}; ${infra.waitFor('go')}; ${infra.note(`${name} ended`)}`;
  infra.workflow('w', {
    on_failure: 'rollback',
    operations: {
      up: { run: 'server create', rollback: { local: `${infra.note('undo up')}; exit 7` } },
      here: { needs: ['up'], local: slow('here'), rollback: { local: infra.note('undo here') } },
      there: { needs: ['up'], script: slow('there'), rollback: { script: infra.note('undo there') } },
      later: { needs: ['here'], local: infra.note('later') },
      bad: { needs: ['up'], local: `${infra.waitFor('fail')}; exit 3` },
    },
  });
  const killed = infra.run('workflow run w');
  const first = progressOf(killed);
  await waitUntil(() => infra.trace().length === 2);
  infra.write({ fail: '' });
  await waitUntil(() => first().includes('[workflow/w/bad] failed'));
  killed.kill('SIGKILL');
  await killed;

  const resumed = infra.run('workflow resume --lock-timeout 1m --json');
  const second = progressOf(resumed);
  await waitUntil(() => /reattached/.test(second()) && /still runs as process/.test(second()));
  infra.write({ go: '' });
  const { exitCode, stdout } = await resumed;
  const trace = infra.trace();
  expect(trace.slice(0, 4).sort()).toEqual(['here began', 'here ended', 'there began', 'there ended']);
  expect([...trace.slice(4, 6).sort(), ...trace.slice(6)]).toEqual(['undo here', 'undo there', 'undo up']);
  expect([exitCode, ...JSON.parse(stdout).errors.map(({ step, message }) => [step, message])]).toEqual([
    1,
    ['workflow/w/bad', 'script exited with 3'],
    ['rollback/w/up', 'script exited with 7'],
  ]);
});

test('a resume refuses unless the run can go on as it began', async () => {
  const infra = tracedInfra();
  const inner = { operations: { bad: { local: 'test -e fixed' } } };
  infra.workflow('inner', inner);
  infra.workflow('w', {
    inputs: { tag: { type: 'string' }, token: { type: 'string', secret: true } },
    operations: { first: { local: infra.note('first') }, call: { workflow: 'inner', needs: ['first'] } },
  });
  const refusal = async (words) => {
    const result = await infra.json(`workflow resume ${words}`.trim());
    return [result.exitCode, ...codes(result)];
  };
  expect(await refusal('')).toEqual([2, 'no_match']);
  expect((await infra.run('workflow run w --input tag=v1 --input token=pw')).stdout).toContain('workflow resume');
  expect(await refusal('w')).toEqual([2, 'missing_input']);
  expect(await refusal('w --input token=pw --input tag=v2')).toEqual([2, 'workflow_changed']);
  expect(await refusal('w --input token=pw --provider container')).toEqual([2, 'usage']);
  infra.workflow('inner', { operations: { bad: { local: 'true' } } });
  expect(await refusal('w --input token=pw')).toEqual([2, 'workflow_changed']);
  infra.workflow('inner', inner);
  infra.write({ fixed: '' });
  await infra.ok('workflow resume w --input token=pw');
  expect(infra.trace()).toEqual(['first']);
});

test('a secret output is not recorded, so what needs it cannot be resumed', async () => {
  const infra = tracedInfra();
  infra.workflow('w', {
    operations: {
      make: { local: 'echo key=made-secret >>"$PROVISIONING_OUTPUT"', outputs: { key: { secret: true } } },
      use: { local: '[ "$VAR_KEY" != made-secret ] || exit 9', vars: { key: '${{ operations.make.outputs.key }}' } },
    },
  });
  expect((await infra.json('workflow run w')).errors).toMatchObject([{ message: 'script exited with 9' }]);
  expect(codes(await infra.json('workflow resume'))).toEqual(['output_withheld']);
});

test("old records are trimmed, and other commands do not push out a workflow's", () => {
  const { folder } = tracedInfra();
  const ids = Array.from({ length: 120 }, (_, index) => `20200101-${String(index).padStart(9, '0')}-00`);
  for (const [index, id] of ids.entries()) {
    mkdirSync(runFolder(folder, id), { recursive: true });
    if (index < 55) Checkpoint.create(folder, id, { workflow: 'w' });
  }
  const newest = newRun(folder, 'apply');
  expect(runIds(folder).reverse()).toEqual([...ids.slice(5, 55), ...ids.slice(71), newest]);
});
