import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { Memo } from '../../src/memo.js';
import type { MachineSpec, Objection, Price } from '../../src/providers/provider.js';
import type { HetznerApi, Labelled, Listed } from './api.js';

interface Location extends Labelled {
  network_zone: string;
}

interface MonthlyPrice {
  location: string;
  price_monthly: { net: string };
}

interface ServerType extends Labelled {
  architecture: string;
  disk: number;
  prices: MonthlyPrice[];
  locations?: { name: string; deprecation?: { unavailable_after: string } | null }[];
}

interface Image extends Labelled {
  architecture: string;
}

interface Pricing {
  currency: string;
  primary_ips: { type: string; prices: MonthlyPrice[] }[];
  volume: { price_per_gb_month: { net: string } };
}

/** What Hetzner offers, each part read at most once. */
export class Catalogue {
  private readonly memo = new Memo();

  constructor(private readonly api: HetznerApi) {}

  async objections({ zone, plan, image }: MachineSpec): Promise<Objection[]> {
    const [locations, types] = await Promise.all([this.locations(), this.types()]);
    const here = types.filter((type) => !names(locations).includes(zone ?? '') || isOffered(type, zone));
    const architecture = types.find(({ name }) => name === plan)?.architecture;
    const images = (await this.images(image)).filter((each) => !architecture || each.architecture === architecture);
    return [
      ...unlessOffered('zone', zone, names(locations), 'Hetzner'),
      ...unlessOffered('plan', plan, names(here), here.length < types.length ? `Hetzner in ${zone}` : 'Hetzner'),
      ...unlessOffered('image', image, names(images), architecture ? `Hetzner for ${architecture} plans` : 'Hetzner'),
    ];
  }

  async type(name: string | undefined): Promise<Listed<ServerType> | undefined> {
    return (await this.types()).find((type) => type.name === name);
  }

  async networkZone(zone: string): Promise<string | undefined> {
    return (await this.locations()).find(({ name }) => name === zone)?.network_zone;
  }

  /** Without VAT. */
  async price({ zone, plan, public_ip = true, storages = [] }: MachineSpec): Promise<Price | undefined> {
    const monthly = (prices: MonthlyPrice[] = []): string | undefined =>
      prices.find(({ location }) => location === zone)?.price_monthly.net;
    const server = monthly((await this.type(plan))?.prices);
    if (server === undefined) return undefined;
    const { pricing } = await this.memo.get('pricing', () => this.api.get<{ pricing: Pricing }>('/pricing'));
    const address = public_ip ? monthly(pricing.primary_ips.find(({ type }) => type === 'ipv4')?.prices) : undefined;
    const volumes =
      storages.reduce((sum, { size_gb }) => sum + size_gb, 0) * Number(pricing.volume.price_per_gb_month.net);
    return { monthly: Number(server) + Number(address ?? 0) + volumes, currency: pricing.currency };
  }

  private locations(): Promise<Listed<Location>[]> {
    return this.memo.get('locations', () => this.api.all<Location>('locations'));
  }

  private types(): Promise<Listed<ServerType>[]> {
    return this.memo.get('types', () => this.api.all<ServerType>('server_types'));
  }

  /** A snapshot has no name, and goes by its id. */
  private async images(wanted = ''): Promise<Pick<Image, 'name' | 'architecture'>[]> {
    if (/^\d+$/.test(wanted)) {
      const reply = await this.memo.get(wanted, () =>
        unlessMissing(this.api.get<{ image: Image }>(`/images/${wanted}`)),
      );
      return reply ? [{ ...reply.image, name: wanted }] : [];
    }
    const ofType = (type: string): Promise<Listed<Image>[]> =>
      this.memo.get(type, () => this.api.all<Image>('images', { type, include_deprecated: 'true' }));
    const systems = await ofType('system');
    return names(systems).includes(wanted) ? systems : [...systems, ...(await ofType('app'))];
  }
}

const names = (items: { name: string }[]): string[] => items.map(({ name }) => name);

function isOffered({ locations, prices }: Listed<ServerType>, zone: string | undefined): boolean {
  if (!locations) return prices.some(({ location }) => location === zone);
  const place = locations.find(({ name }) => name === zone);
  return !!place && !(place.deprecation && Date.parse(place.deprecation.unavailable_after) < Date.now());
}
