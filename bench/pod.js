// From no servers to an answering pod: one `apply` against pod.sh, each in a lab of its own.
import { race, timed } from './measure.js';
import { ratioRow } from './rows.js';

const SERVICE_ADDRESS = '10.96.0.80';

/** Runs on the control plane, so the request passes kube-proxy and the pod network on its way to the worker. */
const AWAIT_ANSWER = `timeout 300 sh -c 'until curl -fs --max-time 0.5 ${SERVICE_ADDRESS} | grep -q ^web-; do sleep 0.1; done'`;

function manifest(image) {
  const [metadata, labels] = [{ name: 'web', namespace: 'default' }, { app: 'web' }];
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image }] } };
  const service = { clusterIP: SERVICE_ADDRESS, selector: labels, ports: [{ port: 80 }] };
  return [
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { selector: { matchLabels: labels }, template } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: service },
  ]
    .map((object) => `---\n${JSON.stringify(object)}\n`)
    .join('');
}

/** The class quick-start, which is `containerd` and `kubernetes`, without the storage class that the script lacks. */
function ours({ writeFiles, WEB_IMAGE }, lab, { version, ...vars }) {
  const cwd = `${lab.folder}/infra`;
  const pools = { 'control-plane': { replicas: 1 }, worker: { replicas: 1 } };
  writeFiles(cwd, {
    'settings.yaml': {
      name: 'bench',
      defaults_servers: { provider: 'container' },
      topologies: { main: { class: 'quick-start', variables: { kubernetes_version: version }, pools } },
      clusters: { 'main-kubernetes': { vars: { ...vars, local_storage: false } } },
      bundles: { web: { cluster: 'main-kubernetes' } },
    },
    'bundles/web.yaml': { namespace: 'default', resources: { web: { file: 'manifests/web.yaml' } } },
    'manifests/web.yaml': manifest(WEB_IMAGE),
  });
  return [process.execPath, `${import.meta.dirname}/../bin/provisioning.js`, '--infra', cwd, 'apply'];
}

/** The script gets the provider's own flags, so that its containers are the same. */
async function floor({ describeHost, systemFlags, grantsFor, WEB_IMAGE }, lab, vars) {
  const host = await describeHost({ name: 'podman', run: async (_, args) => (await lab.run('podman', args)).stdout });
  const archivesOf = (wanted) =>
    vars.image_archives.flatMap(({ path, role = wanted }) => (role === wanted ? [path] : [])).join(' ');
  const variables = {
    IMAGE: lab.image,
    PUBLIC_KEY: lab.publicKey,
    MIRROR: vars.download_url,
    VERSION: vars.version,
    CNI_VERSION: vars.cni_version,
    CONTROL_PLANE_ARCHIVES: archivesOf('control-plane'),
    WORKER_ARCHIVES: archivesOf('worker'),
    ETCD_TAG: vars.etcd_image_tag,
    COREDNS_TAG: vars.coredns_image_tag,
    COREFILE: JSON.stringify(vars.corefile),
    MANIFEST: manifest(WEB_IMAGE),
  };
  const assignments = Object.entries(variables).map((pair) => pair.join('='));
  const flags = systemFlags(host, grantsFor(['container-runtime']), []);
  return ['env', ...assignments, 'sh', `${import.meta.dirname}/pod.sh`, ...flags];
}

/** Times the command that `prepare` returns, and then the wait for the pod's answer. */
async function timeToAnswer(support, prepare) {
  const lab = await support.startLab();
  try {
    const { vars } = await support.kubernetesMirror(lab);
    // Otherwise only the first contender would read the mirror from the disk.
    for (const path of Object.keys(vars.checksums))
      await lab.run('curl', ['-fsS', '--output', '/dev/null', `${vars.download_url}/${path}`]);
    const command = await prepare(support, lab, vars);
    const startedAt = performance.now();
    await timed([...lab.enter, ...command]);
    await lab.exec('bench', 'main-control-plane-1', AWAIT_ANSWER);
    return { seconds: (performance.now() - startedAt) / 1000 };
  } finally {
    await lab.stop();
  }
}

/** `support` is the lab's module. */
export async function pod(support) {
  const { applied, scripted } = await race(3, {
    applied: () => timeToAnswer(support, ours),
    scripted: () => timeToAnswer(support, floor),
  });
  return [ratioRow('From no servers to an answering pod, in the lab', applied, scripted, 'a plain script', 1.2)];
}
