import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { buildImage } from '../support/lab/app.js';
import { labNeeds, startLab } from '../support/lab/index.js';
import { kubernetesMirror, kubernetesNeeds } from '../support/lab/kubernetes.js';
import { describeWith } from '../support/programs.js';

describeWith(labNeeds, 'the built-in packages pass their own test', () => {
  let lab, cwd;
  beforeAll(async () => {
    [lab, cwd] = [await startLab({ debian: 13 }), makeFolder()];
    // With an account of its own, the test keeps to the lab's image.
    writeFiles(cwd, { 'settings.yaml': { name: 'demo', providers: { container: {} } } });
  });
  afterAll(async () => {
    expect((await lab.run('podman', ['ps', '--all', '--quiet'])).stdout).toBe('');
    await lab.stop();
    removeFolder(cwd);
  });

  /** Resolves to the stages that had nothing to try. `vars` stand in for what the lab cannot download. */
  async function skippedBy(kind, name, vars = {}) {
    writeFiles(cwd, { [`${name}.yaml`]: vars });
    const { items } = await lab.report([kind, 'test', name, '--file', `${name}.yaml`], { cwd, exitCode: 0 });
    return items.filter(({ result }) => result !== 'passed').map(({ stage }) => stage);
  }

  test('redis', async () => expect(await skippedBy('taskserv', 'redis')).toEqual([]));

  describeWith(['on-demand', ...kubernetesNeeds], 'the others', () => {
    describe.concurrent('with nothing to configure', () => {
      test.for([
        ['taskserv', 'postgres', []],
        ['taskserv', 'os', ['repair', 'backup']],
        ['cluster', 'etcd', []],
        ['cluster', 'web', ['backup']],
        ['cluster', 'systemd-app', []],
        ...['users', 'firewall', 'storage', 'haproxy', 'containerd', 'docker'].map((name) => [
          'taskserv',
          name,
          ['backup'],
        ]),
      ])('%s %s', async ([kind, name, skipped]) => expect(await skippedBy(kind, name)).toEqual(skipped));
    });

    describe.concurrent('with images of the lab', () => {
      const archive = () => `${lab.folder}/shop.tar`;
      beforeAll(async () => lab.run('podman', ['save', '--output', archive(), await buildImage(lab, 'one')]));

      test('app', async () => {
        const vars = {
          image: '',
          archive: archive(),
          worker_command: ['/app/busybox', 'sleep', '86400'],
          volumes: ['data:/data'],
        };
        expect(await skippedBy('cluster', 'app', vars)).toEqual([]);
      });

      test('compose', async () => {
        const vars = { archive: archive(), env: { IMAGE: 'localhost/shop:one' } };
        expect(await skippedBy('taskserv', 'compose', vars)).toEqual([]);
      });
    });

    test('kubernetes', async () => {
      expect(await skippedBy('cluster', 'kubernetes', (await kubernetesMirror(lab)).vars)).toEqual([]);
    });
  });
});
