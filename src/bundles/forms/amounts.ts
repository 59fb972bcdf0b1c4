import { suggest } from '../../base/errors/suggest.js';
import { parseQuantity, QUANTITY_RULE } from '../kubernetes/quantity.js';
import type { Tree } from '../../config/yaml/tree.js';
import { entries, nonEmpty, type Expansion, type Location } from './expansion.js';

const USUAL = ['cpu', 'memory', 'ephemeral-storage'];

/** A container's `resources`, from `request -> limit` and its shorter forms. */
export function requestsAndLimits(
  written: Record<string, unknown> | undefined,
  expansion: Expansion,
): Tree | undefined {
  if (!written) return undefined;
  const requests: Tree = {};
  const limits: Tree = {};
  for (const [name, text] of entries(written)) {
    const location: Location = [written, name];
    if (!USUAL.includes(name) && !name.includes('/') && !name.startsWith('hugepages-')) {
      expansion.fail('unknown_key', `a container cannot ask for "${name}"`, location, suggest(name, USUAL));
    } else if (typeof text !== 'string') {
      requests[name] = text;
    } else {
      const [request, limit] = rangeAt(text.trim(), name, location, expansion) ?? [];
      if (request) requests[name] = request;
      if (limit) limits[name] = limit;
    }
  }
  return { requests: nonEmpty(requests), limits: nonEmpty(limits) };
}

function rangeAt(text: string, name: string, location: Location, expansion: Expansion): string[] | undefined {
  const ends = (text.startsWith('=') ? [text.slice(1), text.slice(1)] : text.split('->')).map((end) => end.trim());
  if (ends.length > 2 || ends.every((end) => end === '')) {
    const hint = 'Write REQUEST -> LIMIT, or =BOTH.';
    return expansion.fail('invalid_quantity', `${name} cannot be "${text}"`, location, hint);
  }
  const amounts = ends.filter((end) => end !== '').map((end) => amountAt(end, name, location, expansion));
  if (amounts.includes(undefined)) return undefined;
  const [request = 0, limit = request] = amounts;
  if (request <= limit) return ends;
  const message = `the ${name} request ${ends[0]} is above its limit ${ends[1]}`;
  return expansion.fail('request_above_limit', message, location);
}

export function amountAt(text: string, name: string, location: Location, expansion: Expansion): number | undefined {
  const amount = parseQuantity(text);
  const fail = (hint: string): undefined =>
    expansion.fail('invalid_quantity', `${name} cannot be "${text}"`, location, hint);
  if (amount === undefined || amount < 0) return fail(`It must be ${QUANTITY_RULE}.`);
  // Refuse the suffix m except for CPU. Kubernetes accepts 512m of memory, and reads it as half a byte.
  if (name !== 'cpu' && text.endsWith('m'))
    return fail(`m stands for thousandths. Did you mean ${text.slice(0, -1)}Mi?`);
  return amount;
}
