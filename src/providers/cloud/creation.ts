import { randomUUID } from 'node:crypto';
import { ProvisioningError } from '../../base/errors/error.js';
import type { MachineSpec } from '../provider.js';
import { ApiError } from './api-error.js';
import type { CloudServer, CloudSpec, Started } from './cloud.js';
import type { Move } from './converge.js';
import { withHostKey } from './host-key.js';
import { isHalfMade } from './inventory.js';
import type { Job } from './job.js';
import { LABEL, withMarks } from './labels.js';
import { distinctKeys, parsePublicKey, type AuthorizedKey } from './public-keys.js';

const LIST_LAG_MS = 30_000;
const HOST_KEYS_MS = 90_000;

/** Takes a server from missing or half-made to running and labelled as finished. */
export class Creation {
  private readonly spec: CloudSpec;
  private readonly token = randomUUID();
  /** The spec with a host key in it. Each attempt sends the same one, as it sends the same token. */
  private order: CloudSpec | undefined;
  private madeId: string | undefined;
  private hasAsked = false;
  private readonly firstSeen = new Map<string, number>();

  constructor(
    private readonly job: Job,
    spec: MachineSpec,
  ) {
    const { zone, plan, image } = spec;
    if (!zone || !plan || !image) {
      throw new ProvisioningError('invalid_server', `${spec.hostname} needs a zone, a plan and an image`);
    }
    this.spec = { ...spec, zone, plan, image };
  }

  async next(): Promise<Move | undefined> {
    const { job } = this;
    const twins = await job.tools.inventory.named(job.hostname);
    const [server] = twins;
    if (!server) return this.absence();
    if (twins.length > 1) return this.withdrawal(twins);
    if (server.state === 'broken') {
      if (!isHalfMade(server)) throw job.broken(server);
      if (this.hasAsked) throw job.broken(server, 'The same command deletes it and makes a new one.');
      // Delete it and start again. That is safe, since nothing was ever installed on it.
      return job.removal(server);
    }
    return job.unrest(server) ?? (isHalfMade(server) ? this.finishing(server) : job.power(server, 'running'));
  }

  private async absence(): Promise<Move> {
    if (!this.madeId) return { title: 'to be created', run: () => this.create() };
    const { cloud } = this.job.tools;
    const dropped = `The provider accepted ${this.job.hostname} as ${this.madeId}, and then dropped it`;
    const reason = await cloud.whyEnded?.(this.madeId);
    if (reason) throw new ApiError('failed', `${dropped}: ${reason}`);
    if (this.elapsed('absent') < (cloud.listLagMs ?? LIST_LAG_MS)) return { title: 'to show up' };
    throw new ApiError('failed', dropped);
  }

  /** Removes a duplicate: the newest if all are half-made, and otherwise only the one that this run has made. */
  private async withdrawal(twins: CloudServer[]): Promise<Move> {
    const loser = twins.every(isHalfMade)
      ? twins.at(-1)
      : twins.find((twin) => twin.id === this.madeId && isHalfMade(twin));
    if (loser) return this.job.removal(loser);
    this.job.tools.inventory.expectWithdrawal(twins);
    return { title: 'for another run to remove its twin' };
  }

  private async create(): Started {
    const { spec, token } = this;
    const { cloud, context, inventory, placement } = this.job.tools;
    const stray = inventory.elsewhere(spec.hostname);
    if (stray) {
      const account = stray.labels[LABEL.account];
      throw new ProvisioningError('name_taken', `${spec.hostname} exists already, under the account ${account}`, {
        hint: `Name the account ${account} again, or run \`server adopt ${spec.hostname} --id ${stray.id}\`.`,
      });
    }
    const keys = publicKeys(spec);
    const own = { [LABEL.host]: spec.hostname, [LABEL.pending]: 'create', ...context.owner.birthLabels(spec) };
    const order = (this.order ??= await withHostKey(spec, cloud, context.operator));
    const labels = withMarks(context.owner.labels(own), order.marks);
    const network = await cloud.networks.provide(spec);
    if (!network) expectNoNeedOfNetwork(spec, context.accountName);
    const address = placement.address(spec, network);
    const groupId = await placement.group(spec);
    this.hasAsked = true;
    const { id, progress } = await cloud.createServer({ spec: order, labels, keys, network, address, groupId, token });
    this.madeId = id;
    return progress;
  }

  private async finishing(server: CloudServer): Promise<Move | undefined> {
    const { job, spec } = this;
    const { cloud, changes, placement, context } = job.tools;
    const network = cloud.networks.join && !server.privateIp && (await cloud.networks.provide(spec));
    if (network) {
      const run = async (): Started => cloud.networks.join?.(server, network, placement.address(spec, network));
      return { on: server.id, title: 'for its private address', run };
    }
    const move = job.change(server, await changes.of(spec, server), 'running');
    if (move) return move;
    if (server.hostKeys?.length === 0) {
      if (this.elapsed('running') < Math.min(HOST_KEYS_MS, job.timeoutMs / 2)) return { title: 'for its host keys' };
      context.operator.warn(`The provider has no host key for ${spec.hostname}, so the first one seen is trusted`);
    }
    return job.setPending(server, undefined);
  }

  private elapsed(event: string): number {
    const now = this.job.tools.context.waiter.now();
    if (!this.firstSeen.has(event)) this.firstSeen.set(event, now);
    return now - this.firstSeen.get(event)!;
  }
}

export function expectNoNeedOfNetwork(spec: MachineSpec, accountName: string): void {
  if (!spec.network_private_ip && spec.public_ip !== false) return;
  throw new ProvisioningError('unknown_network', `${spec.hostname} needs a private network`, {
    hint: `Set providers.${accountName}.network.range, or .existing.`,
  });
}

function publicKeys({ hostname, authorizedKeys }: MachineSpec): AuthorizedKey[] {
  if (authorizedKeys.length === 0 || !authorizedKeys.every((line) => parsePublicKey(line))) {
    const fault = authorizedKeys.length === 0 ? 'no public key to let in' : 'a key that is not an SSH public key';
    throw new ProvisioningError('invalid_key', `${hostname} has ${fault}`);
  }
  return distinctKeys(authorizedKeys);
}
