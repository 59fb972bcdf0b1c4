// A load balancer is a container on the servers' network that runs balancer.pl. Its labels have what never changes.
// Its services and targets are a file in it, which only the proxy writes, so racing runs lose none of each other's changes.
import { readFileSync } from 'node:fs';
import { ProvisioningError } from '../../src/base/errors/error.js';
import type { Balancer, Balancers, BalancerSpec, BalancerTarget } from '../../src/providers/balancers.js';
import { balancerMissing } from '../../src/providers/stand-in.js';
import { parseState, putOrder, targetOrder } from './balancer-orders.js';
import { balancerTitle, type Creator } from './creator.js';
import type { Answer, Engine } from './engine.js';
import { providerFile } from './image.js';
import { type Container, isBalancer } from './inventory.js';
import { FORMAT_VERSION } from './labels.js';

const FOLDER = '/var/lib/balancer';
const NO_FILE = /no such file|could not (be found|find)/i;

/** What balancers share with the servers of their account. */
export interface Containers {
  list(): Promise<Container[]>;
  /** The last list, if it is under way or has just come. */
  recent(): Promise<Container[]> | undefined;
  start(id: string, what: string, hint: string): Promise<void>;
  remove(id: string, what: string): Promise<void>;
}

export class ContainerBalancers implements Balancers {
  constructor(
    private readonly engine: Engine,
    private readonly creator: Creator,
    private readonly containers: Containers,
  ) {}

  async list(): Promise<Balancer[]> {
    // Most infras have none, and the list of their servers has just shown that.
    const recent = await this.containers.recent();
    if (recent && !recent.some(isBalancer)) return [];
    const balancers = await Promise.all((await this.own()).map((container) => this.describe(container)));
    return balancers.filter((balancer) => balancer !== undefined);
  }

  async put(spec: BalancerSpec): Promise<void> {
    await this.creator.ensureBalancer(spec, (address) => perlArguments('serve', address));
    await this.order(spec.name, putOrder(spec));
  }

  addTarget(name: string, target: Required<BalancerTarget>): Promise<void> {
    return this.order(name, targetOrder('add', target));
  }

  removeTarget(name: string, target: BalancerTarget): Promise<void> {
    return this.order(name, targetOrder('remove', target));
  }

  async delete(name: string): Promise<void> {
    const container = await this.find(name);
    if (container) await this.containers.remove(container.id, balancerTitle(name));
    this.creator.forget(balancerTitle(name));
  }

  private async order(name: string, order: string): Promise<void> {
    const what = balancerTitle(name);
    const container = await this.find(name);
    if (!container) throw balancerMissing(name);
    const { id, state } = container;
    if (state === 'paused') {
      await this.engine.run(`resume ${what}`, ['unpause', id]);
    } else if (state !== 'running') {
      const hint = `If its address is taken, remove it with \`${this.engine.name} rm ${id}\`, and \`apply\` chooses anew.`;
      await this.containers.start(id, what, hint);
    }
    const answer = await this.ask(id, order);
    if (answer.ok) return;
    if (!(await this.find(name))) throw balancerMissing(name);
    throw this.engine.failure(`change ${what}`, answer, `\`${this.engine.name} logs ${id}\` may show why.`);
  }

  private async describe({ id, state, labels }: Container): Promise<Balancer | undefined> {
    const { balancer: name = '', address = '' } = labels;
    const answer = state === 'running' ? await this.ask(id, 'show') : undefined;
    const text = answer?.ok ? answer.stdout : await this.storedState(id, name);
    if (text === undefined) return undefined;
    const edits = answer?.ok ? [] : [answer ? 'its proxy does not answer' : 'its container is not running'];
    return { id, name, isPublic: labels.public === 'true', address, sources: [address], edits, ...parseState(text) };
  }

  /** Works on a stopped container too. Undefined if that has just been removed. */
  private async storedState(id: string, name: string): Promise<string | undefined> {
    const answer = await this.engine.attempt(['cp', `${id}:${FOLDER}/state`, '-']);
    // This is a tar archive of one file of text, between NUL characters.
    if (answer.ok) return /\0(format 1\n[^\0]*)/.exec(answer.stdout)?.[1] ?? '';
    if (!(await this.find(name))) return undefined;
    if (NO_FILE.test(answer.stderr)) return '';
    throw this.engine.failure(`read the load balancer ${name}`, answer);
  }

  private ask(id: string, order: string): Promise<Answer> {
    return this.engine.attempt(['exec', id, 'perl', ...perlArguments('ask', order)]);
  }

  private async find(name: string): Promise<Container | undefined> {
    return (await this.own()).find(({ labels }) => labels.balancer === name);
  }

  private async own(): Promise<Container[]> {
    const balancers = (await this.containers.list()).filter(isBalancer);
    const later = balancers.find(({ labels }) => labels.version !== FORMAT_VERSION)?.labels;
    if (!later) return balancers;
    const message = `The load balancer ${later.balancer} has labels of format ${later.version}, not ${FORMAT_VERSION}`;
    throw new ProvisioningError('unknown_format', message, {
      hint: 'A newer version of provisioning wrote them. Upgrade.',
    });
  }
}

/** The script is an argument, so that the servers' image needs no change. */
function perlArguments(mode: 'serve' | 'ask', argument: string): string[] {
  return ['-e', readFileSync(providerFile('balancer.pl'), 'utf8'), FOLDER, mode, argument];
}
