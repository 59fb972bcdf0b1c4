import { readFileSync } from 'node:fs';
import type { Engine, EngineName } from './engine.js';

/** What matters about the machine that runs the containers. */
export interface Host {
  engine: EngineName;
  cgroupVersion: 1 | 2;
  /** Whether the operator's machine has a route to the containers' addresses. */
  routable: boolean;
  /** Flags for every container, also those of a build. */
  limitFlags: string[];
}

interface PodmanInfo {
  host: { cgroupVersion: string; serviceIsRemote: boolean; security: { rootless: boolean } };
}

interface DockerInfo {
  CgroupVersion?: string;
  OperatingSystem: string;
  SecurityOptions: string[] | null;
}

const CAP_SYS_RESOURCE = 1n << 24n;

export async function describeHost(engine: Engine): Promise<Host> {
  const info: unknown = JSON.parse(await engine.run('describe itself', ['info', '--format', '{{json .}}']));
  const onLinux = process.platform === 'linux';
  if (engine.name === 'docker') {
    const { CgroupVersion, OperatingSystem, SecurityOptions } = info as DockerInfo;
    const rootless = SecurityOptions?.includes('name=rootless') ?? false;
    const routable = onLinux && !rootless && !OperatingSystem.includes('Desktop');
    return { engine: 'docker', cgroupVersion: CgroupVersion === '2' ? 2 : 1, routable, limitFlags: [] };
  }
  const { cgroupVersion, serviceIsRemote, security } = (info as PodmanInfo).host;
  const routable = onLinux && !serviceIsRemote && !security.rootless;
  const limitFlags = routable ? inheritedLimits() : [];
  return { engine: 'podman', cgroupVersion: cgroupVersion === 'v2' ? 2 : 1, routable, limitFlags };
}

/** Flags that keep this process's limits. As root, Podman would raise them, which fails on many CI runners. */
function inheritedLimits(): string[] {
  const capabilities = /^CapBnd:\s*(\w+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0';
  if (BigInt(`0x${capabilities}`) & CAP_SYS_RESOURCE) return [];
  const limits = readFileSync('/proc/self/limits', 'utf8');
  const hardLimit = (title: string): number =>
    Number(new RegExp(`^Max ${title} +\\S+ +(\\d+)`, 'm').exec(limits)?.[1] ?? Infinity);
  // Podman first lowers its own limit to the number of process ids.
  const processes = Math.min(hardLimit('processes'), Number(readFileSync('/proc/sys/kernel/pid_max', 'utf8')));
  const files = hardLimit('open files');
  return [`--ulimit=nofile=${files}:${files}`, `--ulimit=nproc=${processes}:${processes}`];
}
