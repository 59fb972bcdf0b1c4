import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { makeFolder, writeFiles } from '../folders.js';
import { findProgram } from '../programs.js';
import { until } from './until.js';

/** The lab itself, as its servers see it. It exists only inside each lab's namespace. */
export const LAB_ADDRESS = '198.18.0.1';

const machinePath = `${process.env.PATH}:/usr/sbin:/sbin`;
const podman = findProgram('podman');
const holderScript = fileURLToPath(new URL('namespace.sh', import.meta.url));

/**
 * Network and mount namespaces with no route out, and a Podman of their own.
 * It stores in `storage` (default: a folder that goes with it) and also reads the images of `imageStore`.
 */
export async function startNamespace({ storage, imageStore }) {
  const folder = makeFolder();
  const cgroup = `lab-${basename(folder)}`;
  writeFiles(folder, podmanFiles({ storage: storage ?? `${folder}/storage`, imageStore, cgroup }));
  chmodSync(`${folder}/bin/podman`, 0o755);

  const holder = execa('unshare', ['--net', '--mount', 'sh', holderScript, folder, cgroup, LAB_ADDRESS], {
    detached: true,
  });
  await Promise.race([once(holder.stdout, 'data'), holder]);

  const env = { PATH: `${folder}/bin:${machinePath}`, HOME: `${folder}/home`, LANG: 'C.UTF-8' };

  function prefix(cwd) {
    // By then, its process id may be another process's.
    if (holder.stdin.writableEnded || holder.exitCode !== null) throw new Error('The lab has stopped');
    return ['nsenter', `--target=${holder.pid}`, '--net', '--mount', `--wdns=${cwd}`, '--'];
  }

  function run(program, args = [], { cwd = folder, ...options } = {}) {
    const [nsenter, ...flags] = prefix(cwd);
    return execa(nsenter, [...flags, program, ...args], {
      ...(options.input === undefined && { stdin: 'ignore' }),
      ...options,
      extendEnv: false,
      env: { ...env, ...options.env },
    });
  }

  let nextPort = 8000;
  async function serve(served, port = nextPort++) {
    const address = `${LAB_ADDRESS}:${port}`;
    const server = run('busybox', ['httpd', '-f', '-p', address, '-h', served]);
    const isListening = async () => (await run('ss', ['-Hltn', 'src', address])).stdout;
    await Promise.race([server, until(`the mirror of ${served}`, isListening)]);
    return `http://${address}`;
  }

  async function stop() {
    holder.stdin.end();
    await holder;
  }

  return { folder, cgroup, env, prefix, run, serve, stop };
}

function podmanFiles({ storage, imageStore, cgroup }) {
  const anything = { '': [{ type: 'insecureAcceptAnything' }] };
  return {
    'etc/containers.conf': `[containers]
dns_servers = ["${LAB_ADDRESS}"]
dns_searches = ["."]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
`,
    'etc/storage.conf': `[storage]
driver = "overlay"
graphroot = ${JSON.stringify(storage)}
runroot = "/run/containers/storage"
[storage.options]
additionalimagestores = ${JSON.stringify(imageStore ? [imageStore] : [])}
`,
    'etc/policy.json': JSON.stringify({
      default: [{ type: 'reject' }],
      transports: { tarball: anything, 'containers-storage': anything, 'docker-archive': anything },
    }),
    // No registry can be reached. This one, which has the default base image, is not even looked up.
    'etc/registries.conf': '[[registry]]\nlocation = "docker.io"\nblocked = true\n',
    // Podman has no setting for the parent cgroup. A build takes the flag for its own cgroup, and removes that.
    'bin/podman': `#!/bin/sh
verb=$1
case $verb in
  create | run) shift; set -- "$verb" --cgroup-parent=/${cgroup} "$@" ;;
  build) shift; set -- build --cgroup-parent=/${cgroup}/build-$$ "$@" ;;
esac
exec ${podman} "$@"
`,
  };
}
