import { ProvisioningError } from '../../base/errors/error.js';
import type { Operator } from '../../base/operator.js';
import { ApiError, failedAs, unlessMissing } from './api-error.js';
import type { CloudResource } from './cloud.js';
import type { Owner } from './labels.js';
import { Memo } from '../../base/memo.js';
import type { Waiter } from './waiter.js';

/** How long another run may take to withdraw its copy, and a list to show a new one. */
const SETTLE_MS = 10_000;

export interface WantedResource<Item extends { id: string }> {
  /** Such as "network in fsn1". It tells one wanted thing from another. */
  title: string;
  find: () => Promise<Item[]>;
  /** Returns the id. */
  make: () => Promise<string>;
  /** Only ever given what `make` has just made. Not needed where the provider refuses a second one. */
  remove?: (item: Item) => Promise<unknown>;
}

/** Things of which there must be exactly one, though replies get lost and other runs want them too. */
export class SharedResources {
  readonly memo = new Memo();

  constructor(
    private readonly owner: Owner,
    private readonly waiter: Waiter,
    private readonly operator: Operator,
    /** For a check: what does not exist yet is reported as `not_made_yet`. */
    readonly onlyLooks = false,
  ) {}

  own<Item extends CloudResource>(items: Item[]): Item[] {
    return items.filter(({ labels }) => this.owner.owns(labels));
  }

  /** As `findOrMake`, once for all servers. */
  once<Item extends { id: string }>(wanted: WantedResource<Item>): Promise<Item> {
    return this.memo.get(wanted.title, () => this.findOrMake(wanted));
  }

  async findOrMake<Item extends { id: string }>(wanted: WantedResource<Item>): Promise<Item> {
    let failure: ApiError | undefined;
    for (let attempts = 1; ; attempts++) {
      const found = await wanted.find();
      if (found.length > 1) return this.theOne(wanted);
      if (found[0]) return found[0];
      if (this.onlyLooks) throw new ProvisioningError('not_made_yet', `There is no ${wanted.title} yet`);
      if (failure?.spent) throw failure;
      let id: string;
      try {
        id = await wanted.make();
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        failure = error;
        await this.waiter.backOff(error, attempts);
        continue;
      }
      return this.keepOrWithdraw(wanted, id);
    }
  }

  /** Removes what this account owns among `items`. What others still use stays, with a warning. */
  async sweep<Item extends CloudResource>(
    title: string,
    items: Item[],
    remove: (item: Item) => Promise<unknown>,
  ): Promise<void> {
    for (const item of this.own(items)) {
      try {
        await unlessMissing(this.waiter.retry(['busy'], () => remove(item)));
      } catch (error) {
        if (!failedAs(error, 'busy')) throw error;
        this.operator.warn(`The ${title} ${item.id} is kept, because it is still in use: ${error.message}`);
      }
    }
  }

  /**
   * A run that sees only its own copy uses it. Of two that see each other, the higher id withdraws at once.
   * So a rival that stays has not seen this copy, and may be in use already: then this one goes.
   */
  private async keepOrWithdraw<Item extends { id: string }>(wanted: WantedResource<Item>, id: string): Promise<Item> {
    let found: Item[] = [];
    await this.waiter.until(async () => {
      found = await wanted.find();
      return found.some((item) => item.id === id) && (found.length === 1 || found.some((item) => item.id < id));
    }, SETTLE_MS);
    const mine = found.find((item) => item.id === id);
    if (mine && found.length === 1) return mine;
    if (mine && wanted.remove) await unlessMissing(wanted.remove(mine));
    return this.theOne(wanted);
  }

  private async theOne<Item extends { id: string }>({ title, find }: WantedResource<Item>): Promise<Item> {
    let found: Item[] = [];
    const only = await this.waiter.until(async () => (found = await find()).length === 1 && found[0], 2 * SETTLE_MS);
    if (only) return only;
    if (found.length === 0) throw new ApiError('failed', `The new ${title} does not show up at the provider`);
    const ids = found.map(({ id }) => id).join(', ');
    throw new ProvisioningError('duplicate_resource', `There is more than one ${title}: ${ids}`, {
      hint: 'Delete the one that is not in use at the provider, or take its provisioning labels off.',
    });
  }
}

/** The network that `network.existing` names. */
export function existingNetwork<Item>(name: string, matches: Item[], hint?: string): Item {
  if (matches[0] && matches.length === 1) return matches[0];
  throw matches.length === 0
    ? new ProvisioningError('unknown_network', `There is no network "${name}"`, { hint })
    : new ProvisioningError('unknown_network', `More than one network is named "${name}"`, { hint: 'Give its id.' });
}

export function expectRange(actual: string | undefined, wanted: string): void {
  if (actual === wanted) return;
  throw new ProvisioningError(
    'network_differs',
    `The network has the range ${actual}, and the settings say ${wanted}`,
    {
      hint: 'A range cannot change while the network exists. `destroy` removes it.',
    },
  );
}
