import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { repository } from '../support/command.js';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { startLab, until } from '../support/lab/index.js';
import { kubernetesMirror, kubernetesNeeds, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { describeWith } from '../support/programs.js';

describeWith([...kubernetesNeeds, 'helm'], 'the example bundle on a cluster of the infra', () => {
  let lab, cwd, mirror;
  beforeAll(async () => {
    lab = await startLab();
    cwd = makeFolder();
    mirror = await kubernetesMirror(lab);
    const { vars } = mirror;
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

  test("a chart's hook runs once for each release, and its claim keeps the data until it is pruned", async () => {
    const release = (greeting) => {
      edit((resources) => {
        resources.notes = { chart: `${repository}test/system/fixtures/notes`, values: { image: WEB_IMAGE, greeting } };
      });
      return run(['bundle', 'apply', 'shop']);
    };
    const notes = () => kubectl('exec deployment/notes -- cat /data/notes');
    await release('one');
    await release('two');
    expect(changed(await run(['bundle', 'apply', 'shop', '--plan']))).toEqual([]);
    // The upgrade has replaced the pod.
    expect((await notes()).split('\n')).toEqual(['started one', 'migrated two', 'started two']);

    edit((resources) => delete resources.notes);
    await run(['bundle', 'apply', 'shop', '--prune', '--yes', '--delete-volumes']);
    expect(await kubectl('get deployments,jobs,persistentvolumeclaims --output name')).not.toContain('notes');
    await until('the volume to go', async () => (await onNode('ls /var/lib/kubernetes-volumes')) === '');
  });

  test('a node may make no volume but its own', async () => {
    const volume = { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'root' } };
    const spec = { capacity: { storage: 1 }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/' } };
    const create = 'kubectl --kubeconfig /etc/kubernetes/kubelet.conf create --filename -';
    const { stderr } = await lab.exec('bundle', 'node', create, {
      input: JSON.stringify({ ...volume, spec }),
      reject: false,
    });
    expect(stderr).toContain("ValidatingAdmissionPolicy 'provisioning-node-local'");
  });

  test('delete leaves nothing', async () => {
    await run(['bundle', 'delete', 'shop', '--yes']);
    expect(
      await kubectl('get namespace/shop clusterrole/reader clusterrolebinding/reader-binding --ignore-not-found'),
    ).toBe('');
  });

  test('certificates that end soon are renewed while the API answers, through a tunnel that outlives its connection', async () => {
    const renew = (settings) => `cd /etc/kubernetes; (cat renewal.yaml; echo '${settings}') >/root/renewal.yaml
      kubeadm certs renew all --config /root/renewal.yaml`;
    await onNode(renew('certificateValidityPeriod: 48h'));
    const daysLeft = async () => (await run(['status'])).certificates[0].days_left;
    expect(await daysLeft()).toBeLessThan(2);
    const adminKey = async () =>
      (await run(['output', 'clusters.kubernetes.outputs.kubeconfig', '--show-secrets'])).value;
    const before = await adminKey();

    const tunnel = lab.provisioning(['cluster', 'tunnel', 'kubernetes', '--output', 'access'], { cwd });
    const file = join(cwd, 'access/kubernetes-tunnel.kubeconfig');
    await until('the kubeconfig', () => existsSync(file));
    let isRenewed = false;
    const renewal = onNode('systemctl start kubernetes-renewal.service').finally(() => (isRenewed = true));
    for (let count = 0; !isRenewed; count++) {
      await mirror.kubectl(file, ['annotate', '--overwrite', 'namespace', 'default', `count=${count}`]);
      await sleep(500);
    }
    await renewal;

    expect(await daysLeft()).toBeGreaterThan(300);
    for (const port of ['127.0.0.1:7443', '127.0.0.1:2379']) {
      const served = `openssl s_client -connect ${port} </dev/null 2>/dev/null | openssl x509 -noout -checkend 25000000`;
      await until(`a new certificate on ${port}`, () => onNode(served));
    }
    expect(await adminKey()).not.toBe(before);
    expect((await adminKey()).trim()).toBe(await onNode('cat /etc/kubernetes/admin.conf'));

    await onNode("pkill -f '^sshd(-session)?: root'");
    await until('the tunnel to come back', () => mirror.kubectl(file, ['get', 'nodes']));
    tunnel.kill('SIGINT');
    await tunnel;
    expect(existsSync(file)).toBe(false);
  });
});
