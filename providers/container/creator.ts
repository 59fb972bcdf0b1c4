import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import type { BalancerSpec } from '../../src/providers/balancers.js';
import type { MachineSpec } from '../../src/providers/provider.js';
import { Memo } from '../../src/base/memo.js';
import { poll } from '../../src/base/retry.js';
import { specLabels } from './differences.js';
import type { Answer, Engine } from './engine.js';
import { grantsFor, networkFlags, systemFlags } from './flags.js';
import { describeHost } from './host.js';
import { builtImage, namedImage, providerFile } from './image.js';
import { type Container, isBalancer, isServer, listContainers } from './inventory.js';
import { type Applicant, chooseAddress, ensureNetwork, type Network } from './network.js';
import { ensureVolumes } from './volumes.js';

const NAME_TAKEN = /already in use|already exists/;
const WAIT_FOR_OTHER_RUN = { firstMs: 250, factor: 1, timeoutMs: 15_000 };

/** Makes the containers of servers and load balancers, and what they need first. It starts none. */
export class Creator {
  private readonly memo = new Memo();
  /** Addresses of containers that the engine may not list yet. */
  private readonly reserved = new Map<string, string>();

  constructor(private readonly engine: Engine) {}

  /** The id of the server's container. Its name is fixed, so the engine lets only one of two racing runs make it. */
  async ensure(spec: MachineSpec): Promise<string> {
    const { engine } = this;
    const { owner, context } = engine;
    const existing = await this.find(spec.hostname);
    if (existing) return existing.id;

    const host = await this.memo.get('host', () => describeHost(engine));
    const image = await this.share(`image ${spec.image ?? ''}`, () =>
      spec.image ? namedImage(engine, host, spec.image) : builtImage(engine, host),
    );
    context.signal.throwIfAborted();
    const network = await this.share('network', () => ensureNetwork(engine));
    const address = await this.reserveAddress(spec, network);
    const sshPort = (context.settings.publish_ssh ?? !host.routable) ? await freePort() : undefined;
    const grants = grantsFor(spec.capabilities);
    const user = spec.user ?? 'root';
    const name = owner.name(spec.hostname);
    const mounts = await ensureVolumes(engine, spec);
    const mountPaths = mounts.map(({ path }) => path);
    const volumes = mounts.map(({ id }) => id).join(' ');

    const answer = await engine.attempt([
      ...['create', `--name=${name}`, `--hostname=${spec.hostname}`, '--pull=never', '--user=0'],
      ...owner.labelFlags({ ...specLabels(spec), user, address, volumes, 'ssh-port': sshPort?.toString() }),
      ...systemFlags(host, grants, mountPaths),
      ...networkFlags(host, network.name, address, sshPort),
      ...mounts.map(({ id, path }) => `--volume=${id}:${path}`),
      // The script is an argument, so that any image with systemd and sshd can boot.
      ...['--entrypoint=/bin/sh', '--', image, '-c', readFileSync(providerFile('boot.sh'), 'utf8'), 'boot'],
      ...[engine.name, grants.includes('container-runtime') ? 'nested' : 'plain', user, spec.authorizedKeys.join('\n')],
    ]);
    return this.createdId(answer, spec.hostname, name);
  }

  /** `perlArguments` gives what it runs, from its address. */
  async ensureBalancer(spec: BalancerSpec, perlArguments: (address: string) => string[]): Promise<void> {
    const { engine } = this;
    const title = balancerTitle(spec.name);
    if (await this.find(title)) return;

    const host = await this.memo.get('host', () => describeHost(engine));
    const image = await this.share('image ', () => builtImage(engine, host));
    engine.context.signal.throwIfAborted();
    const network = await this.share('network', () => ensureNetwork(engine));
    const address = await this.reserveAddress({ hostname: title }, network);
    const name = engine.owner.name('balancer', spec.name);
    const answer = await engine.attempt([
      ...['create', `--name=${name}`, '--pull=never', '--user=0', '--cap-drop=all', '--cap-add=NET_BIND_SERVICE'],
      ...engine.owner.labelFlags({ kind: 'balancer', balancer: spec.name, public: String(spec.isPublic), address }),
      ...host.limitFlags,
      ...networkFlags(host, network.name, address, undefined),
      ...['--entrypoint=perl', '--', image, ...perlArguments(address)],
    ]);
    await this.createdId(answer, title, name);
  }

  /** Lets others have the address of a server that is gone. */
  forget(hostname: string): void {
    for (const [address, holder] of this.reserved) if (holder === hostname) this.reserved.delete(address);
  }

  private async createdId(answer: Answer, title: string, name: string): Promise<string> {
    const { engine } = this;
    if (answer.ok) return answer.stdout.trim();
    if (!NAME_TAKEN.test(answer.stderr)) throw engine.failure(`create ${title}`, answer);

    // Another run may be making it. Wait, since an engine reserves a name some time before it lists the container.
    const made = await poll(() => this.find(title), { ...WAIT_FOR_OTHER_RUN, signal: engine.context.signal });
    if (made) return made.id;
    const hint = `A container that is not this infra's has its name. \`${engine.name} rm --force ${name}\` removes it.`;
    throw engine.failure(`create ${title}`, answer, hint).with({ code: 'name_taken' });
  }

  private async find(title: string): Promise<Container | undefined> {
    return (await this.existing()).find((container) => titleOf(container) === title);
  }

  private async existing(): Promise<Container[]> {
    return (await listContainers(this.engine)).filter((each) => isServer(each) || isBalancer(each));
  }

  private async reserveAddress(spec: Applicant, network: Network): Promise<string> {
    const existing = await this.existing();
    this.forget(spec.hostname);
    const holders = new Map([
      ...this.engine.context.declared.map(({ privateIp = '', hostname }) => [privateIp, hostname] as const),
      ...this.reserved,
      ...existing.map((container) => [container.labels.address ?? '', titleOf(container)] as const),
    ]);
    const address = chooseAddress(spec, network, holders);
    this.reserved.set(address, spec.hostname);
    return address;
  }

  /** Servers that are made together share one run of `work`. */
  private share<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    return this.memo.get(key, () => work().finally(() => this.memo.forget(key)));
  }
}

/** Takes the place of a hostname, and is unlike any. */
export const balancerTitle = (name: string): string => `the load balancer ${name}`;

function titleOf(container: Container): string {
  return isBalancer(container) ? balancerTitle(container.labels.balancer ?? '') : container.hostname;
}

/** A free port to publish SSH on. One that Docker chose itself would change at each reboot. */
async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
