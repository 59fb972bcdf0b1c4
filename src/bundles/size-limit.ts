import { ProvisioningError, type Position } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { entriesOf } from '../config/yaml/tree.js';
import { Deferred } from '../config/references/deferred.js';

export type Locate = () => Position | undefined;

/** Each value counts this much besides its text, so that many empty ones add up too. */
const BYTES_PER_VALUE = 16;

/** Limits how large a bundle may expand. One that nests another twice, or uses a value twice, doubles at each level. */
export class BundleSizeLimit {
  /** The error for the first limit that was exceeded. Every later call throws it too. */
  excess: ProvisioningError | undefined;
  private resources = 0;
  private bytes = 0;

  constructor(private readonly bundleName: string) {}

  /** `chain` is the outermost bundle, and those nested in it. */
  checkDepth(chain: string[], locate: Locate): void {
    this.require(chain.length - 1 <= LIMITS.bundleDepth, `nests over ${LIMITS.bundleDepth} levels deep`, locate);
  }

  countResource(locate: Locate): void {
    const limit = LIMITS.bundleResources;
    this.resources++;
    this.require(this.resources <= limit, `expands to over ${limit} resources`, locate);
  }

  /** Counts one use of a value, before it is copied into a larger one. Returns the value. */
  count<Value>(value: Value, locate: Locate): Value {
    this.addBytes(value);
    this.require(this.bytes <= LIMITS.bundleBytes, `expands to over ${formatBytes(LIMITS.bundleBytes)}`, locate);
    return value;
  }

  private addBytes(value: unknown): void {
    if (this.bytes > LIMITS.bundleBytes) return;
    this.bytes += BYTES_PER_VALUE + (typeof value === 'string' ? value.length : 0);
    for (const [, child] of entriesOf(value instanceof Deferred ? value.parts : value)) this.addBytes(child);
  }

  private require(holds: boolean, complaint: string, locate: Locate): void {
    if (!holds) {
      const message = `the bundle ${this.bundleName} ${complaint}`;
      this.excess ??= new ProvisioningError('over_limit', message, { position: locate() });
    }
    if (this.excess) throw this.excess;
  }
}
