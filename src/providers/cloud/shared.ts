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
  /** How long another run may take to withdraw its copy, where that is more than seconds. */
  withdrawalMs?: number;
}

/** Finds or makes resources that must exist exactly once, even when replies get lost or two runs race. */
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
   * Settles a race after this run has made `id`. If that is the only copy, it stays. Otherwise the copy with the higher
   * id is removed by its maker. If another copy is still there after a wait, its maker may be using it, so ours goes.
   */
  private async keepOrWithdraw<Item extends { id: string }>(wanted: WantedResource<Item>, id: string): Promise<Item> {
    let found: Item[] = [];
    await this.waiter.until(async () => {
      found = await wanted.find();
      return found.some((item) => item.id === id) && (found.length === 1 || found.some((item) => item.id < id));
    }, wanted.withdrawalMs ?? SETTLE_MS);
    const mine = found.find((item) => item.id === id);
    if (mine && found.length === 1) return mine;
    if (mine && wanted.remove) await unlessMissing(wanted.remove(mine));
    return this.theOne(wanted);
  }

  private async theOne<Item extends { id: string }>({ title, find }: WantedResource<Item>): Promise<Item> {
    let found: Item[] = [];
    const only = await this.waiter.until(async () => {
      found = await find();
      return found.length === 1 && found[0];
    }, 2 * SETTLE_MS);
    if (only) return only;
    if (found.length === 0) throw new ApiError('failed', `The new ${title} does not show up at the provider`);
    const ids = found.map(({ id }) => id).join(', ');
    throw new ProvisioningError('duplicate_resource', `There is more than one ${title}: ${ids}`, {
      hint: 'Delete the one that is not in use at the provider, or take its provisioning labels off.',
    });
  }
}
