import { ProvisioningError, type Position } from '../errors/error.js';
import { formatBytes, LIMITS } from '../limits.js';
import { entriesOf } from '../load/tree.js';
import { Deferred } from '../load/references/deferred.js';

type Locate = () => Position | undefined;

/** What a value counts for besides its text, so that many empty ones add up too. */
const BYTES_PER_VALUE = 16;

/** How much more a bundle may expand to. One that holds another twice, or uses a value twice, doubles at each level. */
export class Allowance {
  /** The first limit that was passed. Nothing is granted after it. */
  excess: ProvisioningError | undefined;
  private resources = 0;
  private bytes = 0;

  constructor(private readonly bundleName: string) {}

  /** `chain` is the outermost bundle, and those nested in it. */
  nest(chain: string[], locate: Locate): void {
    this.require(chain.length - 1 <= LIMITS.bundleDepth, `nests over ${LIMITS.bundleDepth} levels deep`, locate);
  }

  addResource(locate: Locate): void {
    const limit = LIMITS.bundleResources;
    this.require(++this.resources <= limit, `expands to over ${limit} resources`, locate);
  }

  /** For each use of a value, before it is joined into a larger one. */
  use<Value>(value: Value, locate: Locate): Value {
    this.weigh(value);
    this.require(this.bytes <= LIMITS.bundleBytes, `expands to over ${formatBytes(LIMITS.bundleBytes)}`, locate);
    return value;
  }

  private weigh(value: unknown): void {
    if (this.bytes > LIMITS.bundleBytes) return;
    this.bytes += BYTES_PER_VALUE + (typeof value === 'string' ? value.length : 0);
    for (const [, child] of entriesOf(value instanceof Deferred ? value.parts : value)) this.weigh(child);
  }

  private require(holds: boolean, complaint: string, locate: Locate): void {
    if (!holds) {
      const message = `the bundle ${this.bundleName} ${complaint}`;
      this.excess ??= new ProvisioningError('over_limit', message, { position: locate() });
    }
    if (this.excess) throw this.excess;
  }
}
