import { expect, test } from 'vitest';
import { testInfra, waitUntil } from '../support/infra.js';
import { progressOf } from '../workflows/support.js';

const withScript = (script, files = {}) =>
  testInfra({
    'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', clusters: ['app'] }] },
    'library/clusters/app/default/install.sh': script,
    ...files,
  });

const printedIn = ({ stderr }) => stderr.match(/(?<=^\[\S+\] \| ).*/gm) ?? [];

test("a script's output is shown only if it fails, or is asked for", async () => {
  const infra = withScript('seq 300; [ ! -e ~/broken ]');
  expect(printedIn(await infra.run('apply'))).toEqual([]);
  expect(printedIn(await infra.run('apply --force --verbose'))).toHaveLength(300);

  infra.write({ '.provisioning/local/a/home/broken': '' });
  const failed = await infra.run('apply --force');
  expect(printedIn(failed)).toEqual(Array.from({ length: 100 }, (_, index) => String(201 + index)));
  expect(failed.stderr).toContain('the start of its output is only in its log');
});

test('a workflow shows what its own scripts and actions print, and not what an install does', async () => {
  const infra = withScript('echo installing', {
    'library/clusters/app/default/backup.sh': 'echo action',
    'workflows/w.yaml': {
      operations: {
        up: { run: 'apply' },
        act: { needs: ['up'], run: 'cluster run app backup' },
        exec: { needs: ['act'], run: 'server exec -- echo exec' },
        there: { needs: ['exec'], script: 'echo script' },
        here: { needs: ['there'], local: 'echo local' },
      },
    },
  });
  expect(printedIn(await infra.run('workflow run w'))).toEqual(['action', 'exec', 'script', 'local']);
});

test('a long script gives a sign of life', async () => {
  const infra = withScript('until [ -e ~/go ]; do echo unseen; sleep 0.02; done', {
    'hurry.cjs': `const real = setInterval;
      globalThis.setInterval = (work, ms, ...rest) => real(work, ms === 60000 ? 100 : ms, ...rest);`,
  });
  const applying = infra.run('apply', { env: { NODE_OPTIONS: `--require ${infra.folder}/hurry.cjs` } });
  const progress = progressOf(applying);
  await waitUntil(() => /running install\.sh[^]*^still at work: cluster\/app\/a \(\S+\)$/m.test(progress()));
  infra.write({ '.provisioning/local/a/home/go': '' });
  expect((await applying).exitCode).toBe(0);
});
