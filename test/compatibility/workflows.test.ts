import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, testInfra, waitUntil } from '../support/infra.js';
import { describeReleases, runReleased, startReleased } from '../support/released.js';

describeReleases([], 'a workflow', (release) => {
  test('that was killed goes on, and repeats nothing, not even the script that still runs', async () => {
    const infra = testInfra({ 'settings.yaml': { name: 'days', servers: [{ hostname: 'a' }, { hostname: 'b' }] } });
    const trace = () => linesOf(join(infra.folder, 'trace'));
    const note = (words) => `echo "${words}" >>'${infra.folder}/trace'`;
    const waitForGo = `until [ -e '${infra.folder}/go' ] || [ ! -d '${infra.folder}' ]; do sleep 0.05; done`;
    infra.write({
      'workflows/earlier.yaml': { operations: { greet: { local: 'echo hello' } } },
      'workflows/release.yaml': {
        inputs: { tag: { type: 'string' } },
        operations: {
          servers: { run: 'server create' },
          build: { local: `${note('build')}; echo artifact=shop.tgz >>"$PROVISIONING_OUTPUT"` },
          deploy: {
            needs: ['servers', 'build'],
            batch: 1,
            script: `${note('deploy $PROVISIONING_HOSTNAME')}; if [ $PROVISIONING_HOSTNAME = b ]; then ${waitForGo}; fi`,
          },
          announce: {
            needs: ['deploy'],
            vars: { text: '${{ operations.build.outputs.artifact }} ${{ inputs.tag }}' },
            local: note('announce $VAR_TEXT'),
          },
        },
      },
    });
    await runReleased(release, infra, 'workflow run earlier');
    const killed = startReleased(release, infra, 'workflow run release --input tag=v2');
    await waitUntil(() => trace().includes('deploy b'));
    killed.kill('SIGKILL');
    await killed;

    const { run, status } = await infra.ok('workflow status');
    expect(status).toBe('interrupted');
    const resumed = infra.run('workflow resume --lock-timeout 1m');
    let progress = '';
    resumed.stderr.on('data', (chunk) => (progress += chunk));
    await waitUntil(() => progress.includes('reattached') || resumed.exitCode !== null);
    infra.write({ go: '' });
    const { exitCode, all } = await resumed;
    expect(exitCode, all).toBe(0);
    expect(trace()).toEqual(['build', 'deploy a', 'deploy b', 'announce shop.tgz v2']);

    expect(await infra.ok('workflow status')).toMatchObject({ run, status: 'succeeded' });
    expect((await infra.ok('workflow status earlier')).status).toBe('succeeded');
    expect((await infra.run('logs greet')).stdout).toBe('hello');
  });
});
