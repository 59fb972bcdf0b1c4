import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { reportWithPlan } from '../agreement.js';
import { provisioning } from '../command.js';
import { APT_PORT, aptRepository, debianRelease } from './debian.js';
import { imageStore, serverImage } from './images.js';
import { LAB_ADDRESS, startNamespace } from './namespace.js';

export { until } from './until.js';

/** For `describeWith`. */
export const labNeeds = ['root', 'podman', 'runc', 'iptables', 'mmdebstrap', 'apt-ftparchive', 'busybox', 'ssh'];

/** An `&` that is no part of `&&` or `2>&1`. */
const BACKGROUND_JOB = /(?<![&<>])&(?!&)/;

/** A place for container servers that is cut off from this machine's network and containers. See test/README.md. */
export async function startLab(options = {}) {
  const debian = debianRelease(options.debian);
  const repository = await aptRepository(debian);
  const namespace = await startNamespace({ imageStore: await imageStore(debian) });
  const { env, folder, cgroup, prefix, run, serve, stop } = namespace;
  const keyFile = `${env.HOME}/.ssh/id_ed25519`;
  try {
    mkdirSync(`${env.HOME}/.ssh`, { recursive: true, mode: 0o700 });
    await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', 'operator', '-f', keyFile]);
    await serve(repository, APT_PORT);
  } catch (error) {
    await stop();
    throw error;
  }

  const start = (args, { cwd, ...options }) =>
    provisioning(args, { ...options, cwd, env: { ...env, ...options.env }, prefix: prefix(cwd) });

  // Remembers each server's container for as long as that exists, since its labels cannot change.
  const containers = new Map();
  async function containerOf(infraName, hostname) {
    const key = `${infraName}/${hostname}`;
    const known = containers.get(key);
    if (known && existsSync(`${folder}/storage/overlay-containers/${known}`)) return known;

    const labels = { infra: infraName, hostname };
    const filters = Object.entries(labels).map(([key, value]) => `--filter=label=provisioning.${key}=${value}`);
    const { stdout } = await run('podman', ['ps', '--all', '--quiet', '--no-trunc', ...filters]);
    if (!stdout) throw new Error(`${infraName} has no server ${hostname}`);
    containers.set(key, stdout);
    return stdout;
  }

  return {
    debian,
    address: LAB_ADDRESS,
    image: serverImage,
    home: env.HOME,
    keyFile,
    publicKey: readFileSync(`${keyFile}.pub`, 'utf8').trim(),
    folder,
    cgroup,
    enter: [...prefix(folder), 'env', '-i', ...Object.entries(env).map((pair) => pair.join('='))],
    run,
    serve,
    stop,
    provisioning: start,
    async report(args, { exitCode = 0, ...options }) {
      const report = await reportWithPlan(args, async (words) => {
        const result = await start([...words, '--json', '--verbose'], options);
        return {
          ...JSON.parse(result.stdout || '{}'),
          exitCode: result.exitCode,
          stderr: result.stderr,
          all: result.all,
        };
      });
      expect(report.exitCode, report.all).toBe(exitCode);
      return report;
    },
    async exec(infraName, hostname, command, options = {}) {
      const args = [await containerOf(infraName, hostname), 'sh', '-ec', command];
      // runc needs a quarter of Podman's processor time, but would wait for what the command leaves in the background.
      if (!BACKGROUND_JOB.test(command)) return run('runc', ['exec', ...args], options);
      const flags = options.input === undefined ? [] : ['--interactive'];
      return run('podman', ['exec', ...flags, ...args], options);
    },
    async kill(infraName, hostname) {
      const id = await containerOf(infraName, hostname);
      await run('podman', ['kill', id]);
      await run('podman', ['wait', id]);
    },
  };
}
