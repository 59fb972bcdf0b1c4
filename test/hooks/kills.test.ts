import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { seeded } from '../support/fuzz.js';
import { waitUntil } from '../support/infra.js';
import { shop } from './shop.js';

/** Kills the command while the script with this note runs, or this long after that was let go on. */
async function killAt(infra, command, note, delayMs) {
  const before = infra.trace().length;
  writeFileSync(infra.flag('hold', note), '');
  const run = infra.run(command);
  await waitUntil(() => infra.trace().slice(before).includes(note));
  if (delayMs > 0) {
    rmSync(infra.flag('hold', note));
    await sleep(delayMs);
  }
  run.kill('SIGKILL');
  await run;
  rmSync(infra.flag('hold', note), { force: true });
}

const delays = (count) => fc.sample(fc.constantFrom(0, 0, 60, 90, 150), { ...seeded(1), numRuns: count });
const APPLY = 'apply --lock-timeout 1m';

test('a release that is killed in a hook or between two is finished, with one migration and nothing left drained', async () => {
  const infra = shop(2);
  await infra.apply();
  const notes = ['migrate NAME', 'drain n1', 'install NAME n2', 'undrain n1', 'undrain n2'];
  for (const [index, delayMs] of delays(notes.length).entries()) {
    const name = `r${index}`;
    infra.release(name);
    await killAt(infra, APPLY, notes[index].replace('NAME', name), delayMs);
    const { exitCode, all } = await infra.unplanned(APPLY);
    expect(exitCode, all).toBe(0);
    expect([infra.releases(), infra.drained()], notes[index]).toEqual([
      [name, name],
      [false, false],
    ]);
    expect(infra.trace().filter((line) => line === `migrate ${name}`)).toHaveLength(1);
  }
  expect((await infra.apply()).changed).toEqual([]);
});

test('a rollback that is killed is finished, whether it was asked for or follows a failure', async () => {
  const infra = shop(2, { on_failure: 'rollback' });
  await infra.apply();
  const settled = [
    ['one', 'one'],
    [false, false],
  ];
  const [first, second, third, fourth] = delays(4);
  const ROLLBACK = 'cluster rollback shop --lock-timeout 1m';
  for (const [note, delayMs] of [
    ['install one n1', first],
    ['undrain n2', second],
  ]) {
    infra.release('two');
    await infra.apply();
    await killAt(infra, ROLLBACK, note, delayMs);
    expect((await infra.unplanned(ROLLBACK)).errors).toEqual([]);
    expect([infra.releases(), infra.drained()], note).toEqual(settled);
  }

  infra.edit(({ servers }) => (servers[1].clusters = [{ name: 'shop', needs: ['cluster/shop/n1'] }]));
  writeFileSync(infra.flag('fail', 'install two n2'), '');
  for (const [note, delayMs] of [
    ['install one n2', third],
    ['install one n1', fourth],
  ]) {
    await killAt(infra, APPLY, note, delayMs);
    const { exitCode, all } = await infra.unplanned(APPLY);
    expect(exitCode, all).toBe(1);
    expect([infra.releases(), infra.drained()], `${note}\n${all}`).toEqual(settled);
  }
  expect(infra.trace().filter((line) => line === 'migrate two')).toHaveLength(1);
});

test('a plan shows a server that was left drained', async () => {
  const infra = shop(1);
  await infra.apply();
  await killAt(infra, 'server restart n1', 'drain n1', 0);
  expect((await infra.apply('--lock-timeout 1m')).changed).toEqual(['undrain/n1']);
  expect(infra.drained()).toEqual([false]);
});

test('a script that is taken over and fails stops the rollout, and its server undrains after the rollback', async () => {
  const infra = shop(2, { on_failure: 'rollback' });
  await infra.apply();
  infra.release('broken');
  writeFileSync(infra.flag('hold', 'install broken n1'), '');
  const killed = infra.run('apply --server n1');
  await waitUntil(() => infra.trace().includes('install broken n1'));
  killed.kill('SIGKILL');
  await killed;

  const next = infra.run(APPLY);
  let printed = '';
  next.stderr.on('data', (bytes) => (printed += bytes));
  await waitUntil(() => printed.includes('reattached'));
  rmSync(infra.flag('hold', 'install broken n1'));
  expect((await next).exitCode).toBe(1);
  expect(infra.trace()).not.toContain('install broken n2');
  expect([infra.releases(), infra.drained()]).toEqual([
    ['one', 'one'],
    [false, false],
  ]);
});
