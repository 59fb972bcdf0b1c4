import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { CloudObjection } from '../../src/providers/cloud/cloud.js';
import { list } from '../../src/base/text/words.js';

export interface Deprecation {
  unavailable_after: string;
}

export interface MonthlyPrice {
  location: string;
  price_monthly: { net: string };
}

export interface ServerType {
  name: string;
  architecture: string;
  cores: number;
  memory: number;
  disk: number;
  prices: MonthlyPrice[];
  /** `available` is false while the type is out of stock there. */
  locations?: { name: string; available?: boolean; deprecation?: Deprecation | null }[];
}

export interface Image {
  /** A snapshot has none. */
  name: string | null;
  architecture: string;
  status: string;
  disk_size: number;
  deprecation?: Deprecation | null;
  /** The date of the announcement. `deprecation` takes over from it. */
  deprecated?: string | null;
}

/** Why a plan cannot be ordered in a zone, with the zones and plans that can. The zone is undefined if it is not known. */
export function planObjections(
  types: ServerType[],
  plan: string | undefined,
  zone: string | undefined,
): CloudObjection[] {
  const type = types.find(({ name }) => name === plan);
  if (!zone) return unlessOffered('plan', plan, names(types), 'Hetzner');
  const inStock = types.filter((each) => isInStock(each, zone));
  if (!type) return unlessOffered('plan', plan, names(inStock), `Hetzner in ${zone}`);
  if (isInStock(type, zone)) return [];
  const hint = alternatives(types, type, zone);
  if (!isOffered(type, zone))
    return [{ key: 'plan', message: `There is no plan "${plan}" at Hetzner in ${zone}`, hint }];
  return [{ key: 'plan', message: `The plan ${plan} is sold out at Hetzner in ${zone}`, hint, soldOut: true }];
}

/** Why an image that Hetzner lists cannot start a server of this type. */
export function imageObjections(name: string, image: Image, type: ServerType | undefined): CloudObjection[] {
  if (hasEnded(image.deprecation)) return [{ key: 'image', message: `Hetzner has withdrawn the image ${name}` }];
  if (image.status !== 'available') {
    return [{ key: 'image', message: `The image ${name} cannot be used: Hetzner lists it as ${image.status}` }];
  }
  if (type && image.disk_size > type.disk) {
    const message = `The image ${name} needs a disk of ${image.disk_size} GB, and ${type.name} has ${type.disk}`;
    return [{ key: 'image', message }];
  }
  return [];
}

/** Warnings for a plan or an image that Hetzner has deprecated. */
export function deprecationNotices(
  type: ServerType | undefined,
  zone: string | undefined,
  image: Image | null | undefined,
): string[] {
  const notices: string[] = [];
  const ofType = type?.locations?.find(({ name }) => name === zone)?.deprecation;
  if (type && ofType) notices.push(`Hetzner has deprecated the plan ${type.name} in ${zone}: ${consequence(ofType)}`);
  if (image?.name && (image.deprecation || image.deprecated)) {
    notices.push(`Hetzner has deprecated the image ${image.name}: ${consequence(image.deprecation)}`);
  }
  return notices;
}

function consequence(deprecation: Deprecation | null | undefined): string {
  const when = deprecation
    ? `after ${deprecation.unavailable_after.slice(0, 10)}`
    : 'three months after the announcement';
  return `servers keep running, but none can be made or replaced with it ${when}`;
}

/** The zones that have this type, and the types that this zone has: first those at least as large, and the cheaper first. */
function alternatives(types: ServerType[], wanted: ServerType, zone: string): string {
  const zones = wanted.prices.map(({ location }) => location).filter((each) => isInStock(wanted, each));
  const price = ({ prices }: ServerType): number =>
    Number(prices.find(({ location }) => location === zone)?.price_monthly.net ?? Infinity);
  const isSmaller = ({ cores, memory }: ServerType): boolean => cores < wanted.cores || memory < wanted.memory;
  const here = types
    .filter((type) => type.architecture === wanted.architecture && isInStock(type, zone))
    .sort((a, b) => Number(isSmaller(a)) - Number(isSmaller(b)) || price(a) - price(b));
  const elsewhere =
    zones.length > 0 ? `${wanted.name} is available in ${list(zones)}.` : `No zone has ${wanted.name} now.`;
  if (here.length === 0) return `${elsewhere} ${zone} has no ${wanted.architecture} plan now.`;
  return `${elsewhere} Available in ${zone}: ${list(names(here), 8)}.`;
}

function isInStock(type: ServerType, zone: string): boolean {
  return isOffered(type, zone) && type.locations?.find(({ name }) => name === zone)?.available !== false;
}

function isOffered({ locations, prices }: ServerType, zone: string): boolean {
  if (!locations) return prices.some(({ location }) => location === zone);
  const place = locations.find(({ name }) => name === zone);
  return place !== undefined && !hasEnded(place.deprecation);
}

export function hasEnded(deprecation: Deprecation | null | undefined): boolean {
  return !!deprecation && Date.parse(deprecation.unavailable_after) < Date.now();
}

export const names = (items: { name: string | null }[]): string[] => items.flatMap(({ name }) => name ?? []);
