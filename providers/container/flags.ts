import type { Host } from './host.js';

/** Something that a server's packages provide, and that a container cannot do by default. */
export type Grant = 'container-runtime' | 'packet-filter';

const KERNEL_CAPABILITIES: Record<Grant, string[]> = {
  // Without SYS_PTRACE, neither `exec` nor a healthcheck can enter a container that runs as another user.
  'container-runtime': ['SYS_ADMIN', 'NET_ADMIN', 'NET_RAW', 'MKNOD', 'SYS_PTRACE'],
  'packet-filter': ['NET_ADMIN', 'NET_RAW'],
};

// An overlay file system cannot be stacked on the container's own.
const RUNTIME_FOLDERS = ['/var/lib/containerd', '/var/lib/docker'];

export function grantsFor(capabilities: string[]): Grant[] {
  // Docker has a capability of its own, so that a package which requires a runtime still gets containerd.
  if (capabilities.includes('container-runtime') || capabilities.includes('container-engine'))
    return ['container-runtime', 'packet-filter'];
  return capabilities.includes('packet-filter') ? ['packet-filter'] : [];
}

/** The flags that let systemd, and what was granted, work in a container. boot.sh does the rest. */
export function systemFlags(host: Host, grants: Grant[], mountPaths: string[]): string[] {
  const nested = grants.includes('container-runtime');
  // Without AUDIT_WRITE, sshd ends every session that has a terminal.
  const capabilities = new Set(['AUDIT_WRITE', ...grants.flatMap((grant) => KERNEL_CAPABILITIES[grant])]);
  const flags = ['--tty', '--restart=on-failure', '--stop-signal=SIGRTMIN+3', ...host.limitFlags];

  if (host.engine === 'podman') flags.push('--no-hosts', '--http-proxy=false');
  if (host.engine === 'podman' && !nested) {
    // On cgroup v1, systemd mode in a private cgroup namespace hands over the root of the machine's own hierarchy.
    flags.push('--systemd=always', `--cgroupns=${host.cgroupVersion === 1 ? 'host' : 'private'}`);
  } else {
    // SYS_ADMIN always comes with a private cgroup namespace, or systemd would remount the machine's hierarchies.
    capabilities.add('SYS_ADMIN');
    flags.push('--cgroupns=private', '--tmpfs=/run:exec,mode=755', '--tmpfs=/run/lock');
    flags.push('--security-opt=apparmor=unconfined', '--security-opt=label=disable');
    if (host.engine === 'podman') flags.push('--systemd=false');
  }
  if (nested) {
    flags.push('--pids-limit=-1');
    flags.push(...RUNTIME_FOLDERS.filter((path) => !mountPaths.includes(path)).map((path) => `--volume=${path}`));
    // Docker's profile forbids the keyring calls that runc makes.
    if (host.engine === 'docker') flags.push('--security-opt=seccomp=unconfined');
    // Docker allows its containers the console device. On cgroup v1 that fails unless the server is allowed it too, which
    // only Podman does not do by itself. A rootless one has no such rules, and is not routable.
    if (host.engine === 'podman' && host.cgroupVersion === 1 && host.routable) {
      flags.push('--device-cgroup-rule=c 5:1 rwm');
    }
  }
  return [...flags, ...[...capabilities].map((name) => `--cap-add=${name}`)];
}

export function networkFlags(host: Host, network: string, address: string, sshPort: number | undefined): string[] {
  const flags = [`--network=${network}`, `--ip=${address}`];
  if (sshPort) flags.push(`--publish=127.0.0.1:${sshPort}:22`);
  // Derive the MAC address from the IP address. With a random one, neighbours would keep sending to the last holder.
  const bytes = address.split('.').map((part) => Number(part).toString(16).padStart(2, '0'));
  if (host.engine === 'podman') flags.push(`--mac-address=02:00:${bytes.join(':')}`);
  return flags;
}
