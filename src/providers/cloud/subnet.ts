// Hands out the addresses of a private IPv4 network.
import { contains, formatAddress, formatRange, parseRange } from './addresses.js';
import { shortDigest } from './labels.js';

/** The range in its usual form. Undefined unless it is an IPv4 range from /8 to /29. */
export function subnetOf(text: string): string | undefined {
  const range = parseRange(text);
  return range?.family === 4 && range.prefix >= 8 && range.prefix <= 29 ? formatRange(range) : undefined;
}

/** The smallest range of a /24 or more in which all of these can be servers. */
export function subnetAround(addresses: string[]): string | undefined {
  for (let prefix = 24; prefix >= 8; prefix--) {
    const subnet = subnetOf(`${addresses[0]}/${prefix}`);
    if (subnet && addresses.every((address) => isHostIn(subnet, address))) return subnet;
  }
  return undefined;
}

/** False also for the network's own address and its broadcast address. */
export function isHostIn(subnet: string, address: string): boolean {
  const { first, last } = parseRange(subnet)!;
  return contains(subnet, address) && ![first, last].some((end) => formatAddress(end) === address);
}

export function lowestFree(subnet: string, taken: string[] = []): string | undefined {
  const { first, last } = parseRange(subnet)!;
  for (let each = first + 1n; each < last; each++) if (!taken.includes(formatAddress(each))) return formatAddress(each);
  return undefined;
}

/**
 * A free address that follows from the hostname, so that other runs and a replacement mostly choose the same one.
 * The first `reserved` addresses of the range are never chosen.
 */
export function freeFor(hostname: string, subnet: string, taken: Set<unknown>, reserved = 1n): string | undefined {
  const { first, last } = parseRange(subnet)!;
  const count = last - first - reserved;
  const start = BigInt(`0x${shortDigest(hostname)}`);
  for (let step = 0n; step < count; step++) {
    // Count down from the top of the range, since people number their servers from the bottom.
    const address = formatAddress(last - 1n - (((start % (count / 2n)) + step) % count));
    if (!taken.has(address)) return address;
  }
  return undefined;
}
