import { DEFAULT_BASE_IMAGE } from '../../../providers/container/image.js';
import { debianRoot } from './debian.js';
import { until } from './until.js';

/** Gives a lab a Docker engine, which has the base image but no server image. It ends with the lab. */
export async function startDocker(lab) {
  const flags = [`--data-root=${lab.folder}/docker`, `--cgroup-parent=/${lab.cgroup}`, `--dns=${lab.address}`];
  // containerd would leave a folder in /opt.
  const script = 'mount -t tmpfs lab /opt && exec dockerd --exec-opt=native.cgroupdriver=cgroupfs "$@"';
  const daemon = lab.run('unshare', ['--mount', 'sh', '-c', script, 'sh', ...flags]);
  await Promise.race([daemon, until('Docker', () => lab.run('docker', ['info']))]);
  await lab.run('docker', ['import', `${await debianRoot(lab.debian)}/root.tar`, DEFAULT_BASE_IMAGE]);
}
