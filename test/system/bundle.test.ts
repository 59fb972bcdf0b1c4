import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { repository } from '../support/command.js';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { startLab, until } from '../support/lab/index.js';
import { kubernetesMirror, kubernetesNeeds, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { describeWith } from '../support/programs.js';

describeWith(kubernetesNeeds, 'the example bundle on a cluster of the infra', () => {
  let lab, cwd;
  beforeAll(async () => {
    lab = await startLab();
    cwd = makeFolder();
    const { vars } = await kubernetesMirror(lab);
    cpSync(`${repository}examples/bundle/bundles`, join(cwd, 'bundles'), { recursive: true });
    writeFiles(cwd, {
      'settings.yaml': {
        name: 'bundle',
        defaults_servers: { provider: 'container' },
        servers: [{ hostname: 'node', clusters: [{ name: 'kubernetes', role: 'control-plane', vars }] }],
        bundles: { shop: { cluster: 'kubernetes', with: { image: WEB_IMAGE } } },
      },
    });
  });
  afterAll(async () => {
    await lab?.stop();
    if (cwd) removeFolder(cwd);
  });

  const run = (args, exitCode = 0) => lab.report(args, { cwd, exitCode });
  const onNode = async (command) => (await lab.exec('bundle', 'node', command)).stdout;
  const kubectl = (words) => onNode(`kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace shop ${words}`);
  const changed = ({ steps }) =>
    steps.filter(({ status }) => status !== 'unchanged').map(({ id, action }) => `${action} ${id}`);

  /** kube-proxy takes a moment to follow a change. */
  async function expectAnswer(service, wanted) {
    const address = await kubectl(`get service ${service} --output jsonpath={.spec.clusterIP}`);
    const ask = () => onNode(`curl --silent --max-time 3 --write-out ' %{http_code}' http://${address}`);
    await until(`${service} to answer with ${wanted}`, async () => wanted.test(await ask()));
  }

  function edit(change) {
    const bundle = parse(readFileSync(join(cwd, 'bundles/shop.yaml'), 'utf8'));
    change(bundle.resources);
    writeFiles(cwd, { 'bundles/shop.yaml': bundle });
  }

  test('a single apply goes from no servers to answering pods', async () => {
    expect(changed((await run(['apply'])).plan)).toEqual(
      expect.arrayContaining(['create server/node', 'create resource/shop/front']),
    );
    await expectAnswer('front-service', /^Backend at backend-service 200$/);
    await expectAnswer('backend-service', / (200|404)$/);
    expect(await kubectl("exec deployment/front -- sh -c 'echo $MODE $TOKEN'")).toBe('production example-token');
    const { items } = await run(['bundle', 'status', 'shop']);
    expect(items.map(({ state }) => state)).toEqual(Array(12).fill('ready'));
  });

  test('a second apply changes nothing', async () => {
    expect(changed(await run(['apply']))).toEqual([]);
  });

  test("a rollout that is stuck shows its pod's reason", async () => {
    edit((resources) => {
      resources.stuck = {
        kind: 'Deployment',
        containers: { stuck: { image: 'localhost/none:1', imagePullPolicy: 'Never' } },
      };
    });
    const { errors } = await run(['bundle', 'apply', 'shop'], 1);
    expect(errors).toMatchObject([{ message: expect.stringMatching(/pod stuck-.*ErrImageNeverPull/) }]);
  });

  test('a changed ConfigMap rolls its pods, and what has left the bundle is pruned', async () => {
    edit((resources) => {
      resources.pages.data['index.html'] = 'Backend at ${{ resources.backend.resources.service.spec.clusterIP }}';
      delete resources.stuck;
      delete resources.sweep;
    });
    expect(changed(await run(['apply', '--prune', '--yes']))).toEqual([
      'update resource/shop/pages',
      'update resource/shop/front',
      'delete resource/shop/-/CronJob.batch/shop/sweep',
      'delete resource/shop/-/Deployment.apps/shop/stuck',
    ]);
    await expectAnswer('front-service', /^Backend at 10\.96\.\d+\.\d+ 200$/);
    expect(await kubectl('get cronjobs,deployments --output name')).toBe(
      'deployment.apps/backend-server\ndeployment.apps/front',
    );
  });

  test('delete leaves nothing', async () => {
    await run(['bundle', 'delete', 'shop', '--yes']);
    expect(
      await kubectl('get namespace/shop clusterrole/reader clusterrolebinding/reader-binding --ignore-not-found'),
    ).toBe('');
  });
});
