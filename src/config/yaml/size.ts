import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { entriesOf, isTree } from './tree.js';

/** Limits how much references may copy into one value, since a chain of references can double it at each link. */
export class SizeLimit {
  private values = 0;
  private characters = 0;

  /** Counts a value, and throws once the total is over a limit. */
  add(value: unknown, locate: () => Position | undefined, depth = 0): void {
    this.values++;
    if (typeof value === 'string') this.characters += value.length;
    const excess = this.excess(depth);
    if (excess) throw new ProvisioningError('over_limit', `this value grows to over ${excess}`, { position: locate() });
    // For a value that still holds references, count its parts.
    for (const [key, child] of entriesOf(partsOf(value) ?? value)) {
      this.characters += String(key).length;
      this.add(child, locate, depth + 1);
    }
  }

  private excess(depth: number): string | undefined {
    if (depth > LIMITS.yamlDepth) return `${LIMITS.yamlDepth} levels`;
    if (this.values > LIMITS.yamlValues) return `${LIMITS.yamlValues} parts`;
    return this.characters > LIMITS.yamlTextBytes ? formatBytes(LIMITS.yamlTextBytes) : undefined;
  }
}

const partsOf = (value: unknown): unknown => (isTree(value) ? undefined : (value as { parts?: unknown } | null)?.parts);
