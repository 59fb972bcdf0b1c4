import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { writeFiles } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { CLIENTS, startInternet } from '../support/lab/internet.js';
import { kubernetesMirror, kubernetesNeeds, PREVIOUS_VERSION, VERSION, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { s3Needs, startS3 } from '../support/lab/s3.js';
import { describeWith } from '../support/programs.js';

/** control-2 is at 10.0.0.12, and worker-1 at 10.0.0.21. */
function servers(hostnames, vars) {
  return hostnames.map((hostname) => {
    const isWorker = hostname.startsWith('worker');
    return {
      hostname,
      network_private_ip: `10.0.0.${isWorker ? 2 : 1}${hostname.at(-1)}`,
      clusters: [{ name: 'kubernetes', role: isWorker ? 'worker' : 'control-plane', vars }],
    };
  });
}

const PATIENT = { timeout: 180_000, interval: 500 };

const changed = ({ steps }) => steps.filter(({ status }) => status === 'changed').map(({ id }) => id);

/** An infra in a lab with a mirror, and the operator's kubectl. */
function cluster(versions) {
  const infra = rehearsal();
  beforeAll(async () => void (infra.mirror = await kubernetesMirror(infra.lab, versions)));

  const file = () => join(infra.folder, 'access', 'kubeconfig');
  const kubectl = async (words) => (await infra.mirror.kubectl(file(), words.split(' '))).stdout;
  const items = async (words) => JSON.parse(await kubectl(`get ${words} --output json`)).items;
  const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

  async function webPods() {
    const pods = await items('pods --selector app=web');
    return pods.filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
  }

  return Object.assign(infra, {
    file,
    kubectl,
    items,
    webPods,
    fetchKubeconfig: () => infra.succeed(['cluster', 'run', 'kubernetes', 'kubeconfig', '--output', 'access']),

    /** Exactly these nodes are Ready, schedulable and of that version. On a busy machine one may lapse for a moment. */
    async expectNodes(version, hostnames) {
      const rows = async () => (await kubectl('get nodes --no-headers')).split('\n').map((line) => line.split(/ +/));
      const nodes = async () => (await rows()).map(([name, status, , , running]) => `${name} ${status} ${running}`);
      await expect
        .poll(nodes, { timeout: 180_000, interval: 500 })
        .toEqual(hostnames.map((name) => `${name} Ready v${version}`));
    },

    async deployWeb() {
      await kubectl(`create deployment web --image ${WEB_IMAGE}`);
      await kubectl('expose deployment web --port 80');
    },

    /** Resolves to the node of the pod that answered. */
    async expectAnswer(from) {
      const pod = await until(`the Service to answer on ${from}`, async () => {
        const address = await kubectl('get service web --output jsonpath={.spec.clusterIP}');
        const name = await infra.sh(from, `curl -fsS --max-time 3 http://${address}`);
        return (await webPods()).find(({ metadata }) => metadata.name === name);
      });
      return pod.spec.nodeName;
    },
  });
}

describeWith([...kubernetesNeeds, ...s3Needs], 'Kubernetes with one control-plane node', () => {
  const infra = cluster([PREVIOUS_VERSION, VERSION]);
  const { kubectl } = infra;
  const at = (version, hostnames, more) => servers(hostnames, { ...infra.mirror.varsFor(version), ...more });
  const kubeletPid = (hostname) => infra.sh(hostname, 'systemctl show --property MainPID --value kubelet');
  const [first, grown, last] = [
    ['control-1', 'worker-1'],
    ['control-1', 'worker-1', 'worker-2'],
    ['control-1', 'worker-2'],
  ];

  test('a control plane and a worker become Ready, seen with the fetched kubeconfig', async () => {
    const { all } = await infra.apply(at(PREVIOUS_VERSION, first));
    await infra.fetchKubeconfig();
    await infra.expectNodes(PREVIOUS_VERSION, first);
    expect(statSync(infra.file()).mode & 0o077).toBe(0);

    const key = parse(readFileSync(infra.file(), 'utf8')).users[0].user['client-key-data'];
    expect(all).not.toContain(key);
    expect(all).not.toMatch(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);
  });

  test('a pod answers through a Service, to another node and by name', async () => {
    await infra.deployWeb();
    expect(await infra.expectAnswer('control-1')).toBe('worker-1');
    const [{ metadata }] = await infra.webPods();
    const script = 'printf "GET / HTTP/1.0\\r\\n\\r\\n" | nc -w 5 web 80';
    const request = ['exec', metadata.name, '--', 'sh', '-c', script];
    const { stdout } = await until('the name of the Service', () => infra.mirror.kubectl(infra.file(), request));
    expect(stdout).toContain(metadata.name);
  });

  test('nothing listens on all addresses but SSH', async () => {
    const sockets = (await infra.sh('control-1', "ss -Hltn | awk '{ print $4 }'")).split('\n');
    expect(sockets).toEqual(expect.arrayContaining(['10.0.0.11:6443', '10.0.0.11:10250', '127.0.0.1:7443']));
    expect(sockets.filter((socket) => !/^(127\.0\.0\.1|10\.0\.0\.11):|:22$/.test(socket))).toEqual([]);
  });

  let internet;
  const NODE_PORT = 30080;

  /** The server has a public address that is translated onto its private one, as at AWS. */
  async function expectClosedFromOutside(hostname, ports) {
    const privateAddress = at(VERSION, [hostname])[0].network_private_ip;
    const publicAddress = await internet.translate(privateAddress);
    await expect.poll(() => internet.openPorts(CLIENTS.peered, privateAddress, ports), PATIENT).toEqual(ports);
    expect(await internet.openPorts(CLIENTS.stranger, publicAddress, ports)).toEqual([]);

    const node = { sh: (command) => infra.sh(hostname, command), address: privateAddress };
    expect(await internet.entersPodNetwork(CLIENTS.stranger, publicAddress, node)).toBe(false);
    expect(await internet.entersPodNetwork(CLIENTS.peered, privateAddress, node)).toBe(true);
  }

  test('the API, etcd, kubelet, NodePorts and the pod network are closed to the outside', async () => {
    internet = await startInternet(infra.lab);
    await kubectl(`create service nodeport front --tcp 80:80 --node-port ${NODE_PORT}`);
    await kubectl('set selector service front app=web');
    await expectClosedFromOutside('control-1', [2379, 2380, 6443, 10250, NODE_PORT]);
    await expectClosedFromOutside('worker-1', [10250, NODE_PORT]);
  });

  test('a program of the user stays open, also in the range of NodePorts', async () => {
    await infra.sh('control-1', 'systemd-run --unit own systemd-socket-activate --listen 0.0.0.0:30022 --accept cat');
    const publicAddress = await internet.translate('10.0.0.11');
    await expect.poll(() => internet.openPorts(CLIENTS.stranger, publicAddress, [30022]), PATIENT).toEqual([30022]);
    await infra.sh('control-1', 'systemctl stop own');
  });

  test('a second apply changes nothing', () => infra.expectSettled());

  const settingsOf = async (name) => {
    const { metadata, spec } = JSON.parse(await kubectl(`get node ${name} --output json`));
    const taints = (spec.taints ?? []).map(({ key }) => key).filter((key) => !key.includes('kubernetes.io'));
    return { labels: Object.keys(metadata.labels).filter((key) => /worker|tier|mine/.test(key)), taints };
  };
  const LABELLED = {
    nodes: [
      {
        servers: ['*-2'],
        labels: { 'node-role.kubernetes.io/worker': '', tier: 'a' },
        taints: ['slow=yes:PreferNoSchedule'],
      },
    ],
  };

  test('a later worker joins with its labels and taints, and without a change to the other workers', async () => {
    await infra.apply(at(PREVIOUS_VERSION, first, LABELLED));
    infra.declare(at(PREVIOUS_VERSION, grown, LABELLED));
    const report = await infra.succeed(['apply']);
    expect(changed(report).filter((id) => !id.endsWith('/worker-2'))).toEqual(['cluster/kubernetes/control-1']);
    await infra.expectNodes(PREVIOUS_VERSION, grown);
    expect(await infra.expectAnswer('worker-2')).toBe('worker-1');
    expect(await settingsOf('worker-2')).toEqual({
      labels: ['node-role.kubernetes.io/worker', 'tier'],
      taints: ['slow'],
    });
    expect(await settingsOf('worker-1')).toEqual({ labels: [], taints: [] });
  });

  test('labels, taints and flags change in place, and an API server that does not start gets its flags back', async () => {
    await kubectl('label node worker-2 mine=yes');
    const [pod] = await infra.webPods();
    const policy = 'apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{ level: None }]';
    const flags = {
      local_storage: false,
      kubelet_args: { 'node-status-max-images': 7 },
      api_server_args: { 'audit-policy-file': '/etc/kubernetes/pki/files/audit.yaml', 'audit-log-path': '-' },
      api_server_files: { 'audit.yaml': policy },
    };
    await infra.apply(at(PREVIOUS_VERSION, grown, flags));
    expect(await settingsOf('worker-2')).toEqual({ labels: ['mine'], taints: [] });
    expect(await kubectl('get storageclasses --output name')).toBe('');
    const running = (hostname, program) => infra.sh(hostname, `ps -C ${program} -o args=`);
    expect(await running('worker-1', 'kubelet')).toContain('--node-status-max-images=7');
    expect(await running('control-1', 'kube-apiserver')).toContain('--audit-log-path=-');

    const refusal = (more) => infra.refusal(at(PREVIOUS_VERSION, grown, { ...flags, ...more }));
    expect(await refusal({ api_server_files: { 'audit.yaml': 'broken' } })).toMatch(
      /audit policy[^]*those before again/,
    );
    expect(await infra.sh('control-1', 'cat /etc/kubernetes/pki/files/audit.yaml')).toBe(policy);
    expect(await refusal({ kubelet_args: { nonsense: 'a "b" $c' } })).toContain('unknown flag: --nonsense');

    await infra.apply(at(PREVIOUS_VERSION, grown));
    expect(await running('worker-1', 'kubelet')).not.toContain('max-images');
    expect(await running('control-1', 'kube-apiserver')).not.toContain('audit');
    expect((await infra.webPods()).map(({ metadata }) => metadata.uid)).toEqual([pod.metadata.uid]);
  });

  /** Runs shell lines among the node's installed files, as its hooks are run. */
  const inPackage = (hostname, script) =>
    infra.attempt(
      hostname,
      `cd "$(dirname "$(find /var/lib/provisioning -name undrain.sh -print -quit)")"; . ../env; ${script}`,
    );
  const isCordoned = async (node) => (await kubectl(`get node ${node} -o jsonpath={.spec.unschedulable}`)) === 'true';

  test('a restart moves the pods off a worker, but for one that would be lost, and leaves it schedulable', async () => {
    await kubectl('cordon worker-1');
    await kubectl(`create deployment moving --image ${WEB_IMAGE}`);
    await kubectl(`run bare --image ${WEB_IMAGE}`);
    const nodesOf = async (selector) =>
      (await infra.items(`pods --selector ${selector}`)).map(({ spec }) => spec.nodeName);
    for (const selector of ['app=moving', 'run=bare'])
      await expect.poll(() => nodesOf(selector), PATIENT).toEqual(['worker-2']);
    await kubectl('uncordon worker-1');

    await infra.succeed(['server', 'restart', 'worker-2', '--yes']);
    expect(await nodesOf('app=moving')).toEqual(['worker-1']);
    expect(await nodesOf('run=bare')).toEqual(['worker-2']);
    expect(await isCordoned('worker-2')).toBe(false);
    await kubectl('delete deployment/moving pod/bare --wait=false');
  });

  test('a drain keeps to a budget, and its end lifts no cordon of an operator or an upgrade', async () => {
    await kubectl('create poddisruptionbudget held --selector app=web --min-available 1');
    await kubectl('wait poddisruptionbudget held --for jsonpath={.status.expectedPods}=1');
    await kubectl('cordon worker-1');
    const [before] = await infra.webPods();
    const { all } = await inPackage('worker-1', 'VAR_DRAIN_TIMEOUT_SECONDS=1 sh drain.sh || sh undrain.sh');
    expect(all).toMatch(/disruption budget[^]*worker-1 could not be drained/);
    expect((await infra.webPods()).map(({ metadata }) => metadata.uid)).toEqual([before.metadata.uid]);
    expect(await isCordoned('worker-1')).toBe(true);
    await kubectl('uncordon worker-1');
    await kubectl('delete poddisruptionbudget held');

    const asUpgrade = (verb) => `. ./lib/common.sh; . ./lib/drain.sh; ${verb} "$UPGRADE_HOLD"`;
    const both = await inPackage('worker-2', `${asUpgrade('cordon')}; sh drain.sh; sh undrain.sh`);
    expect(both.exitCode, both.all).toBe(0);
    expect(await isCordoned('worker-2')).toBe(true);
    await inPackage('worker-2', asUpgrade('uncordon'));
    expect(await isCordoned('worker-2')).toBe(false);
  });

  test('a worker stays while a budget protects its pod, and then is drained and removed', async () => {
    const leaving = (more) =>
      at(PREVIOUS_VERSION, grown, more).map((one) => (one.hostname === 'worker-1' ? { ...one, state: 'absent' } : one));
    await kubectl('create poddisruptionbudget web --selector app=web --min-available 1');
    infra.declare(at(PREVIOUS_VERSION, grown, { drain_timeout_seconds: 1 }));
    const { all } = await infra.fail(['cluster', 'uninstall', 'kubernetes', '--server', 'worker-1', '--yes']);
    expect(all).toContain('worker-1 could not be drained');
    await infra.expectNodes(PREVIOUS_VERSION, grown);

    await kubectl('delete poddisruptionbudget web');
    await infra.apply(leaving());
    await infra.expectNodes(PREVIOUS_VERSION, last);
    expect(await infra.expectAnswer('control-1')).toBe('worker-2');
    await until('the route to worker-1 to go', async () => {
      return (await infra.sh('control-1', 'ip route show dev kube-vxlan')).split('\n').length === 1;
    });
  });

  test('a worker comes back from a power cut, and needs no default route', async () => {
    await infra.powerCycle('worker-2');
    expect(await infra.expectAnswer('control-1')).toBe('worker-2');
    await expectClosedFromOutside('worker-2', [10250, NODE_PORT]);
    await infra.sh('worker-2', 'ip route delete default; systemctl restart kubelet');
    expect(await infra.expectAnswer('worker-2')).toBe('worker-2');
    await infra.sh('worker-2', 'ip route add default via 10.0.0.1');
  });

  test('--verify finds damage done by hand, and nothing else, and repairs it', async () => {
    const podLimit = () => kubectl('get node control-1 --output jsonpath={.status.capacity.pods}');
    await infra.sh(
      'control-1',
      `rm /etc/kubernetes/manifests/kube-scheduler.yaml
      echo 'maxPods: 50' >>/var/lib/kubelet/config.yaml
      systemctl restart kubelet
      chmod 644 /etc/kubernetes/pki/ca.key`,
    );
    await expect.poll(podLimit, PATIENT).toBe('50');

    const { plan, warnings } = await infra.succeed(['apply', '--verify', '--yes']);
    const repairs = plan.steps.filter(({ action }) => action !== 'none');
    expect(repairs.map(({ id }) => id)).toEqual(['cluster/kubernetes/control-1']);
    expect(repairs[0].reason).toContain('/etc/kubernetes/manifests/kube-scheduler.yaml is missing');
    expect(repairs[0].reason).toContain('/var/lib/kubelet/config.yaml was edited');
    expect(repairs[0].reason).toContain('the mode or owner of a key changed');
    expect(warnings?.filter((warning) => warning.includes('left this as it was')) ?? []).toEqual([]);

    await expect.poll(podLimit, PATIENT).toBe('110');
    await kubectl('wait pod kube-scheduler-control-1 --namespace kube-system --for condition=Ready --timeout 1m');
    expect(await infra.sh('control-1', 'stat -c %a /etc/kubernetes/pki/ca.key')).toBe('600');
  });

  test('--verify fetches deleted programs again, and undoes the edit of a manifest', async () => {
    const manifest = '/etc/kubernetes/manifests/kube-controller-manager.yaml';
    const running = () => infra.sh('control-1', 'ps -C kube-controller-manager -o args=');
    await infra.sh(
      'control-1',
      `rm /usr/local/bin/kubeadm /usr/local/bin/kubectl
      sed 's/^    - kube-controller-manager$/&\\n    - --v=1/' ${manifest} >/root/edited
      mv /root/edited ${manifest}`,
    );
    await infra.sh('worker-2', 'rm /usr/local/bin/kubelet /opt/cni/bin/bridge');
    await expect.poll(running, PATIENT).toContain('--v=1');

    const { plan, all } = await infra.succeed(['apply', '--verify', '--yes']);
    expect(plan.steps.filter(({ action }) => action !== 'none')).toMatchObject([
      { id: 'cluster/kubernetes/control-1', reason: expect.stringContaining(`${manifest} was edited`) },
      { id: 'cluster/kubernetes/worker-2', reason: expect.stringContaining('kubelet') },
    ]);
    expect(all).not.toContain('left this as it was');

    expect(await running()).not.toContain('--v=1');
    expect(await infra.sh('control-1', 'cat /var/backups/kubernetes/*/kube-controller-manager.yaml')).toContain(
      '--v=1',
    );
    expect(await infra.sh('control-1', 'kubeadm version --output short')).toBe(`v${PREVIOUS_VERSION}`);
    expect(await infra.sh('worker-2', 'kubelet --version')).toContain(PREVIOUS_VERSION);
    expect(await infra.expectAnswer('control-1')).toBe('worker-2');
  });

  test('a bad change is refused before it touches anything', async () => {
    const before = await Promise.all(last.map(kubeletPid));
    const refusal = (vars) => infra.refusal(at(PREVIOUS_VERSION, last, vars));
    expect(await refusal({ version: '1.33.3' })).toContain('cannot be downgraded from 1.33.4 to 1.33.3');
    expect(await refusal({ version: '1.35.0' })).toContain('cannot skip a minor version from 1.33.4 to 1.35.0');
    expect(await refusal({ version: '1.34.99' })).toContain('No checksum is known for v1.34.99/');
    expect(await refusal({ pod_range: '10.200.0.0/16' })).toContain(
      'cannot change from 10.244.0.0/16 to 10.200.0.0/16',
    );
    // The lab's programs are not upstream's, whose checksums are built in.
    const checksums = Object.entries(infra.mirror.vars.checksums).filter(([path]) => !path.startsWith(`v${VERSION}/`));
    expect(await refusal({ version: VERSION, checksums: Object.fromEntries(checksums) })).toMatch(
      /kubeadm has the SHA-256 \w{64}, but must have \w{64}/,
    );
    expect(await Promise.all(last.map(kubeletPid))).toEqual(before);
    await infra.expectNodes(PREVIOUS_VERSION, last);
  });

  let savedToken;

  test('a control-plane node saves the cluster, and the worker gets no password', async () => {
    await kubectl('create secret generic saved --from-literal word=kept');
    await kubectl('create configmap plain --from-literal word=readable-in-etcd');
    await kubectl('create secret generic hidden --from-literal word=encrypted-in-etcd');
    const stored = "grep -rhoaE '(readable|encrypted)-in-etcd' /var/lib/etcd | sort -u";
    expect(await infra.sh('control-1', stored)).toBe('readable-in-etcd');
    await kubectl('label node worker-2 disk=fast');
    await kubectl('create clusterrolebinding robot --clusterrole view --serviceaccount default:default');
    savedToken = await kubectl('create token default --duration 2h');

    const s3 = await startS3(infra.lab);
    infra.settings.backups = { ...s3.settings, schedule: '*-02-29 03:00' };
    await infra.apply(at(PREVIOUS_VERSION, last));
    await infra.succeed(['backup', 'run']);
    expect((await infra.succeed(['backup', 'verify'])).all).toContain('TOTAL KEYS');
    expect((await s3.restic(['ls', 'latest'])).stdout).toContain('/provisioning-backup/pki/ca.key');
    await s3.stop('SIGTERM');
    const search = (hostname) => infra.attempt(hostname, `grep -rqF ${s3.settings.password} /var/lib/provisioning`);
    expect((await Promise.all(last.map(search))).map(({ exitCode }) => exitCode)).toEqual([0, 1]);
  });

  test('upgrades to the next minor version, and drains each node for it', async () => {
    const [before] = await infra.webPods();
    await infra.apply(at(VERSION, last));
    await infra.expectNodes(VERSION, last);
    expect(JSON.parse(await kubectl('version --output json')).serverVersion.gitVersion).toBe(`v${VERSION}`);
    expect(await infra.expectAnswer('control-1')).toBe('worker-2');
    expect((await infra.webPods())[0].metadata.name).not.toBe(before.metadata.name);
    await infra.expectSettled();
  });

  test('an uninstall stops all pods and keeps the data, which then bars a new cluster', async () => {
    await infra.succeed(['cluster', 'uninstall', 'kubernetes', '--all', '--yes']);
    for (const hostname of last) expect(await infra.sh(hostname, 'ctr --namespace k8s.io tasks list --quiet')).toBe('');
    expect(await infra.sh('control-1', 'nft list tables')).not.toContain('provisioning');
    await infra.sh('control-1', 'test -s /var/lib/etcd/member/snap/db; test -s /etc/kubernetes/pki/ca.key');
    expect(await infra.refusal(at(VERSION, last))).toContain('found its data on control-1');
  });

  // Of the snapshot's nodes, control-1 is gone, and worker-2 had another pod range.
  const rebuilt = ['control-2', 'worker-2'];

  test('after the loss of all, a new cluster of the next version gets the objects back', async () => {
    const s3 = await startS3(infra.lab);
    await infra.expectCleanDestroy();
    await infra.apply(at(VERSION, rebuilt));
    await infra.fetchKubeconfig();
    await kubectl('create configmap meanwhile');
    const { all } = await infra.succeed(['backup', 'restore', '--yes']);
    await s3.stop();
    expect(all).not.toMatch(/PRIVATE KEY|\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);

    await infra.expectNodes(VERSION, rebuilt);
    expect(atob(await kubectl('get secret saved --output jsonpath={.data.word}'))).toBe('kept');
    expect(await kubectl('get configmap meanwhile --ignore-not-found')).toBe('');
    expect(await kubectl('get nodes --selector disk=fast --output name')).toBe('node/worker-2');
    expect(await kubectl('get pods,leases --all-namespaces --output wide')).not.toContain('control-1');
    expect(await infra.expectAnswer('control-2')).toBe('worker-2');
    await kubectl('rollout status --namespace kube-system deployment coredns --timeout 3m');
    expect(await kubectl('get daemonset kube-proxy -n kube-system --output wide')).toContain(`proxy:v${VERSION}`);

    const asRobot = `curl -fsS --cacert /etc/kubernetes/pki/ca.crt --header @- https://127.0.0.1:7443/api/v1/services`;
    expect(await infra.sh('worker-2', asRobot, { input: `Authorization: Bearer ${savedToken}` })).toContain('"web"');
  });

  test('a node joins the restored cluster', async () => {
    const joined = ['control-2', 'worker-2', 'worker-3'];
    const report = await infra.apply(at(VERSION, joined));
    expect(changed(report).filter((id) => id.startsWith('cluster/kubernetes/'))).toEqual([
      'cluster/kubernetes/worker-3',
    ]);
    await infra.expectNodes(VERSION, joined);
    expect(await infra.expectAnswer('worker-3')).toBe('worker-2');
    await infra.succeed(['plan', '--verify', '--exit-code']);
  });

  test('destroy leaves nothing', () => infra.expectCleanDestroy());
});

describeWith(kubernetesNeeds, 'Kubernetes for a cloud controller', () => {
  const infra = cluster([VERSION]);
  const { kubectl } = infra;
  const declared = () =>
    ['control-1', 'worker-1'].flatMap((hostname) =>
      servers([hostname], { ...infra.mirror.vars, cloud_controller: true, provider_id: `lab://${hostname}` }),
    );

  test('the nodes wait for it, each with its provider id', async () => {
    await infra.apply(declared());
    await infra.fetchKubeconfig();
    const taint = 'node.cloudprovider.kubernetes.io/uninitialized';
    expect((await infra.items('nodes')).map(({ spec }) => spec)).toMatchObject(
      ['control-1', 'worker-1'].map((hostname) => ({
        providerID: `lab://${hostname}`,
        taints: expect.arrayContaining([expect.objectContaining({ key: taint })]),
      })),
    );
    await kubectl(`taint nodes --all ${taint}-`);
  });

  test("a node that holds a claim's data is not removed", async () => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
    const volumes = [{ name: 'data', ephemeral: { volumeClaimTemplate: { spec: claim } } }];
    await kubectl(`run holder --image ${WEB_IMAGE} --overrides ${JSON.stringify({ spec: { volumes } })}`);
    await expect.poll(async () => (await infra.items('pvc'))[0]?.status.phase, PATIENT).toBe('Bound');
    const { all } = await infra.fail(['cluster', 'uninstall', 'kubernetes', '--server', 'worker-1', '--yes']);
    expect(all).toContain('holds the data of these claims: default/holder-data');
    await infra.expectNodes(VERSION, ['control-1', 'worker-1']);
  });

  test('certificates that have ended are renewed by an install', async () => {
    await infra.sh(
      'control-1',
      `cd /etc/kubernetes; (cat renewal.yaml; echo 'certificateValidityPeriod: 1s') >/root/short.yaml
      kubeadm certs renew all --config /root/short.yaml`,
    );
    await expect.poll(() => kubectl('get nodes').catch(({ stderr }) => stderr), PATIENT).toContain('has expired');
    await infra.succeed(['cluster', 'install', 'kubernetes', '--force', '--server', 'control-1']);
    await infra.expectNodes(VERSION, ['control-1', 'worker-1']);
  });
});

describeWith([...kubernetesNeeds, 'on-demand'], 'Kubernetes with three control-plane nodes, behind firewalls', () => {
  const infra = cluster([VERSION]);
  const { kubectl } = infra;
  const vars = { public_api: true, control_plane_workloads: 'always', flannel_repository: 'localhost' };
  const declared = (hostnames) =>
    servers(hostnames, { ...infra.mirror.vars, ...vars }).map((server) => ({
      ...server,
      taskservs: [{ name: 'firewall', vars: { trusted: ['10.244.0.0/16'], allow: [{ port: 7443 }] } }],
    }));
  const three = ['control-1', 'control-2', 'control-3'];

  async function etcdMembers(hostname) {
    const pki = '/etc/kubernetes/pki/etcd';
    const flags = `--cacert ${pki}/ca.crt --cert ${pki}/server.crt --key ${pki}/server.key --data '{}'`;
    const list = await infra.sh(hostname, `curl -fsS ${flags} https://127.0.0.1:2379/v3/cluster/member/list`);
    return JSON.parse(list)
      .members.filter(({ isLearner }) => !isLearner)
      .map(({ name }) => name)
      .sort();
  }

  test('they form', async () => {
    await infra.apply(declared(three));
    await infra.fetchKubeconfig();
    await infra.expectNodes(VERSION, three);
    expect(await etcdMembers('control-1')).toEqual(three);
    // CoreDNS is ready only once it has reached the API from its pod.
    await kubectl('rollout status --namespace kube-system deployment coredns --timeout 3m');
  });

  test('each API server reads the Secrets of the others, and they renew their certificates in turn', async () => {
    await kubectl('create secret generic shared --from-literal word=kept');
    const asAdmin = 'kubectl --kubeconfig /etc/kubernetes/admin.conf';
    for (const [index, hostname] of three.entries()) {
      const read = `${asAdmin} --server https://10.0.0.1${index + 1}:6443 get secret shared --output jsonpath={.data.word}`;
      expect(atob(await infra.sh(hostname, read))).toBe('kept');
      await infra.sh(
        hostname,
        `cd /etc/kubernetes; (cat renewal.yaml; echo 'certificateValidityPeriod: 48h') >/root/short.yaml
        kubeadm certs renew all --config /root/short.yaml`,
      );
    }
    const renew = `systemctl start kubernetes-renewal.service
      journalctl --unit kubernetes-renewal --output short-unix | grep -e 'certificate embedded' -e 'Restarting' | cut -d ' ' -f 1`;
    const turns = await Promise.all(
      three.map(async (hostname) => (await infra.sh(hostname, renew)).split('\n').map(Number)),
    );
    turns.sort((a, b) => a[0] - b[0]);
    expect(turns.flat()).toEqual(turns.flat().sort((a, b) => a - b));
    expect((await infra.succeed(['status'])).certificates[0].days_left).toBeGreaterThan(300);
  });

  test('an API server that has run for too long is restarted, while the others take writes', async () => {
    const pid = () => infra.sh('control-2', 'ps -C kube-apiserver -o pid=');
    const before = await pid();
    // With a margin of twenty years, the certificate that the API server has made for itself ends soon.
    const renew = `sed 's/^MARGIN=.*/MARGIN=630720000/' /usr/local/lib/kubernetes/renew.sh >/root/renew.sh
      NODE=control-2 ADDRESS=10.0.0.12 OUTPUTS=/dev/null sh /root/renew.sh`;
    let isOver = false;
    const renewal = infra.sh('control-2', renew).finally(() => (isOver = true));
    for (let count = 0; !isOver; count++) {
      const write = `annotate --overwrite namespace default count=${count}`;
      await infra.sh('control-3', `kubectl --kubeconfig /etc/kubernetes/admin.conf ${write}; sleep 0.2`);
    }
    expect(await renewal).toContain('Restarting kube-apiserver');
    expect(await pid()).not.toBe(before);
    await infra.sh('control-2', 'curl -fsSk https://10.0.0.12:6443/readyz');
  });

  test('the API server accepts the manifest of Flannel', async () => {
    const [manifest] = (await infra.sh('control-1', 'find /var/lib/provisioning -name flannel.yaml')).split('\n');
    writeFiles(infra.folder, { 'flannel.yaml': await infra.sh('control-1', `cat '${manifest}'`) });
    const said = await kubectl(`apply --dry-run=server --validate=strict --filename ${infra.folder}/flannel.yaml`);
    expect(said).toContain('daemonset.apps/flannel created');
  });

  test('Flannel keeps source ports, but one that runs without that is changed only on request', async () => {
    const flag = '--ip-masq-fully-random-disable';
    const daemonSet = async () => JSON.parse(await kubectl('get daemonset flannel -n kube-system --output json'));
    const command = async () => (await daemonSet()).spec.template.spec.containers[0].command;
    // The lab has no images of Flannel, so its pods never start and the pod network stays as it is.
    const run = (script) =>
      infra.sh(
        'control-1',
        `cd "$(dirname "$(find /var/lib/provisioning -name update-flannel.sh)")"; . ../env; export VAR_NETWORK=flannel
        . ./lib/common.sh; . ./lib/addons.sh; ${script}`,
      );
    await run('apply_flannel');
    expect(await command()).toContain(flag);

    await run(`grep -v -e ${flag} files/flannel.yaml >old.yaml; apply_file old.yaml`);
    const { generation } = (await daemonSet()).metadata;
    expect(await run('apply_flannel')).toContain('cluster run kubernetes update-flannel');
    expect((await daemonSet()).metadata.generation).toBe(generation);

    await run('sh update-flannel.sh');
    expect(await command()).toContain(flag);
    await kubectl('delete daemonset flannel -n kube-system');
  });

  test('they outlive the loss of the first, also for the operator', async () => {
    await kubectl('cordon control-2 control-3');
    await infra.deployWeb();
    expect(await infra.expectAnswer('control-3')).toBe('control-1');
    await kubectl('uncordon control-2 control-3');

    const tunnel = infra.lab.provisioning(['cluster', 'tunnel', 'kubernetes', '--output', 'access'], {
      cwd: infra.folder,
    });
    const tunnelled = join(infra.folder, 'access/kubernetes-tunnel.kubeconfig');
    const throughTunnel = () => infra.mirror.kubectl(tunnelled, ['get', 'nodes', '--request-timeout', '20s']);
    await until('the tunnel', () => existsSync(tunnelled));
    await throughTunnel();

    await infra.lab.kill('demo', 'control-1');
    await until('the tunnel to lead through another node', throughTunnel);
    tunnel.kill('SIGINT');
    await tunnel;
    await kubectl('config use-context kubernetes-control-2');
    for (const hostname of three.slice(1)) {
      const write = `kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 10s \
        annotate --overwrite service web seen-by-${hostname}=yes`;
      await until(`a write through the endpoint on ${hostname}`, () => infra.sh(hostname, write));
    }
    const [service] = await until('an answer', () => infra.items('services --selector app=web'));
    expect(service.metadata.annotations).toEqual({ 'seen-by-control-2': 'yes', 'seen-by-control-3': 'yes' });
  });

  test('the dead node is drained and replaced', async () => {
    await infra.succeed(['server', 'replace', 'control-1', '--yes']);
    await infra.expectNodes(VERSION, three);
    expect(await etcdMembers('control-2')).toEqual(three);
    expect(three).toContain(await infra.expectAnswer('control-1'));
  });

  test('a second apply changes nothing', () => infra.expectSettled());

  test('a live one is drained and removed', async () => {
    const [first, second, third] = declared(three);
    await infra.apply([first, second, { ...third, state: 'absent' }]);
    await infra.expectNodes(VERSION, three.slice(0, 2));
    expect(await etcdMembers('control-2')).toEqual(three.slice(0, 2));
    await infra.succeed(['plan', '--verify', '--exit-code']);
  });

  test('destroy leaves nothing', () => infra.expectCleanDestroy());
});
