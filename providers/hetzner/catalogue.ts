import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { Memo } from '../../src/base/memo.js';
import type { CloudContext, CloudObjection } from '../../src/providers/cloud/cloud.js';
import type { MachineSpec, Price } from '../../src/providers/provider.js';
import type { HetznerApi, Labelled, Listed } from './api.js';
import {
  deprecationNotices,
  imageObjections,
  names,
  planObjections,
  type Image,
  type MonthlyPrice,
  type ServerType,
} from './offers.js';

interface Location extends Labelled {
  network_zone: string;
}

interface Pricing {
  currency: string;
  primary_ips: { type: string; prices: MonthlyPrice[] }[];
  volume: { price_per_gb_month: { net: string } };
}

/** What Hetzner offers. Each part but the stock is read at most once. */
export class Catalogue {
  private readonly memo = new Memo();

  constructor(
    private readonly api: HetznerApi,
    private readonly context: CloudContext,
  ) {}

  async objections({ zone, plan, image }: MachineSpec): Promise<CloudObjection[]> {
    const [locations, types] = await Promise.all([this.locations(), this.typesWithStock()]);
    const knownZone = locations.find(({ name }) => name === zone)?.name;
    const type = types.find(({ name }) => name === plan);
    const objections = [
      ...unlessOffered('zone', zone, names(locations), 'Hetzner'),
      ...planObjections(types, plan, knownZone),
    ];
    let found: Image | undefined;
    if (image !== undefined) {
      const images = (await this.images(image)).filter((each) => !type || each.architecture === type.architecture);
      found = images.find(({ name }) => name === image);
      const place = type ? `Hetzner for ${type.architecture} plans` : 'Hetzner';
      if (found) objections.push(...imageObjections(image, found, type));
      else objections.push(...unlessOffered('image', image, names(images), place));
    }
    if (objections.length === 0) {
      for (const notice of deprecationNotices(type, zone, found)) this.context.operator.warn(notice);
    }
    return objections;
  }

  async type(name: string | undefined): Promise<ServerType | undefined> {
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
    const pricing = await this.pricing();
    const address = public_ip ? monthly(pricing.primary_ips.find(({ type }) => type === 'ipv4')?.prices) : undefined;
    const volumes =
      storages.reduce((sum, { size_gb }) => sum + size_gb, 0) * Number(pricing.volume.price_per_gb_month.net);
    return { monthly: Number(server) + Number(address ?? 0) + volumes, currency: pricing.currency };
  }

  async pricing(): Promise<Pricing> {
    return (await this.memo.get('pricing', () => this.api.get<{ pricing: Pricing }>('/pricing'))).pricing;
  }

  locations(): Promise<Listed<Location>[]> {
    return this.memo.get('locations', () => this.api.all<Location>('locations'));
  }

  private types(): Promise<ServerType[]> {
    return this.memo.get('types', () => this.api.all<ServerType & Labelled>('server_types'));
  }

  /** Stock changes, so each check reads it anew. Checks that run at the same time share one request. */
  private typesWithStock(): Promise<ServerType[]> {
    return this.memo.get('stock', () =>
      this.api.all<ServerType & Labelled>('server_types').finally(() => this.memo.forget('stock')),
    );
  }

  /** A snapshot has no name, and goes by its id. */
  private async images(wanted: string): Promise<Image[]> {
    if (/^\d+$/.test(wanted)) {
      const reply = await this.memo.get(wanted, () =>
        unlessMissing(this.api.get<{ image: Image }>(`/images/${wanted}`)),
      );
      return reply ? [{ ...reply.image, name: wanted }] : [];
    }
    const ofType = (type: string): Promise<Image[]> =>
      this.memo.get(type, () => this.api.all<Image & Labelled>('images', { type, include_deprecated: 'true' }));
    const systems = await ofType('system');
    return names(systems).includes(wanted) ? systems : [...systems, ...(await ofType('app'))];
  }
}
