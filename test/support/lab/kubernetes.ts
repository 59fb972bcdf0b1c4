import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from './cache.js';
import { labNeeds } from './index.js';

/** For `describeWith`. */
export const kubernetesNeeds = [...labNeeds, 'micromamba'];

export const VERSION = '1.34.3';
export const PREVIOUS_VERSION = '1.33.4';

/** busybox. Its default command answers with the pod's name on the ports 80 and 8080. */
export const WEB_IMAGE = 'localhost/web:1';

const CNI_VERSION = '1.3.0';
const script = fileURLToPath(new URL('kubernetes.sh', import.meta.url));

// kubeadm's own has options that conda-forge's CoreDNS lacks, and the lab has no resolver to forward to.
const corefile = `.:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa
}
`;

/**
 * Serves a mirror with the programs and images of `versions` in the lab.
 * - `vars` are the variables of the `kubernetes` package for the first of them, and `varsFor(version)` for any.
 * - `kubectl(kubeconfig, args, options)` runs the real client where the operator is.
 */
export async function kubernetesMirror(lab, versions = [VERSION]) {
  const parts = await Promise.all([commonPart(), ...versions.map(releasePart)]);
  const folder = await cached('kubernetes-mirror', parts, async (cwd) => {
    for (const part of parts) await execa('cp', ['--archive', '--link', '--force', `${part}/.`, cwd]);
  });
  const url = await lab.serve(folder);
  const checksums = Object.fromEntries(parts.flatMap(checksumsOf));
  const client = Object.keys(checksums).find((path) => path.endsWith('/kubectl'));

  const varsFor = (version) => ({
    version,
    network: 'vxlan',
    download_url: url,
    cni_download_url: url,
    cni_version: CNI_VERSION,
    checksums,
    image_repository: 'localhost',
    pull_images: false,
    image_archives: [
      { path: 'images/node.tar' },
      { path: `images/proxy-${version}.tar` },
      { path: 'images/etcd.tar', role: 'control-plane' },
      { path: `images/control-plane-${version}.tar`, role: 'control-plane' },
    ],
    etcd_image_tag: '3.5.16-0',
    coredns_image_tag: 'v1.8.4',
    corefile,
  });

  return {
    vars: varsFor(versions[0]),
    varsFor,
    kubectl: (kubeconfig, args, options) =>
      lab.run(join(folder, client), ['--kubeconfig', kubeconfig, ...args], options),
  };
}

function checksumsOf(part) {
  const lines = readFileSync(join(part, 'SHA256SUMS'), 'utf8').trim().split('\n');
  return lines.map((line) => line.split('  ').reverse());
}

function commonPart() {
  return mirrorPart('common', CNI_VERSION, [`cni-plugins=${CNI_VERSION}`, 'coredns=1.8.4']);
}

function releasePart(version) {
  const packages = ['server', 'node', 'client'].map((name) => `kubernetes-${name}=${version}`);
  return mirrorPart('release', version, packages);
}

function mirrorPart(kind, version, packages) {
  return cached(`kubernetes-${kind}`, [readFileSync(script, 'utf8'), packages], async (cwd) => {
    const prefix = await cached('conda', packages, (folder) =>
      execa('micromamba', ['create', '-y', '-q', '-p', `${folder}/env`, '-c', 'conda-forge', ...packages]),
    );
    await execa('sh', [script, kind, `${prefix}/env`, version], { cwd });
  });
}
