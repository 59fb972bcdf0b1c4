import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { provisioning, repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { ISOLATED_TIMEOUT_MS, isolationNeeds, runIsolated } from './isolated.js';

test('examples/cloud passes --check with no account and no variable', async () => {
  const cwd = testFolder();
  cpSync(`${repository}examples/cloud`, cwd, { recursive: true });
  const { exitCode, stdout, all } = await provisioning(['cluster', 'install', '--check', '--json'], { cwd });
  expect(exitCode, all).toBe(0);
  expect(JSON.parse(stdout).steps).toContainEqual(
    expect.objectContaining({ id: 'cluster/etcd/db-1', status: 'planned' }),
  );
});

/** As written, it dials port 22 and a private address, so it gets a network of its own. */
describeWith(isolationNeeds, 'examples/cloud, in a network namespace', () => {
  test('passes example.isolated.ts', { timeout: ISOLATED_TIMEOUT_MS }, async () => {
    const { exitCode, all } = await runIsolated('example');
    expect(exitCode, all).toBe(0);
    expect(all).toMatch(/Tests +1 passed/);
  });
});
