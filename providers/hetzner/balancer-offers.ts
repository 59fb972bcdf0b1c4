import { Memo } from '../../src/base/memo.js';
import { list } from '../../src/base/text/words.js';
import type { BalancerObjection, BalancerSpec } from '../../src/providers/balancers.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { Price } from '../../src/providers/provider.js';
import type { HetznerApi, Labelled, Listed } from './api.js';
import type { Catalogue } from './catalogue.js';
import { reaches, type Networks } from './networks.js';
import { hasEnded, names, type Deprecation, type MonthlyPrice } from './offers.js';

interface RawType extends Labelled {
  max_services: number;
  prices: MonthlyPrice[];
  deprecation?: Deprecation | null;
}

type BalancerType = Listed<RawType>;

/** The plans of load balancers. */
export class BalancerOffers {
  private readonly memo = new Memo();

  constructor(
    private readonly api: HetznerApi,
    private readonly catalogue: Catalogue,
    private readonly networks: Networks,
  ) {}

  /** The plan that the settings name, else the cheapest. Undefined if the zone does not have it. */
  async plan({ zone, plan }: BalancerSpec): Promise<BalancerType | undefined> {
    const types = await this.inZone(zone);
    if (plan !== undefined) return types.find(({ name }) => name === plan);
    return types.find(({ deprecation }) => !deprecation) ?? types.find(({ deprecation }) => !hasEnded(deprecation));
  }

  async objections(spec: BalancerSpec): Promise<BalancerObjection[]> {
    const { zone = '', plan, services } = spec;
    const locations = await this.catalogue.locations();
    const location = locations.find(({ name }) => name === zone);
    if (!location) return under('zone', unlessOffered('zone', zone, names(locations), 'Hetzner'));
    const network = await this.networks.find();
    if (network && !reaches(network, location.network_zone)) {
      return [
        { key: 'zone', message: `The network ${network.name} does not reach ${zone} (${location.network_zone})` },
      ];
    }

    const types = (await this.inZone(zone)).filter(({ deprecation }) => !hasEnded(deprecation));
    if (types.length === 0) return [{ key: 'zone', message: `Hetzner has no load balancers in ${zone}` }];
    const type = await this.plan(spec);
    if (!type || !types.includes(type))
      return under('plan', unlessOffered('plan', plan, names(types), `Hetzner in ${zone}`));
    if (services.length <= type.max_services) return [];
    const larger = names(types.filter((each) => services.length <= each.max_services));
    const message = `The plan ${type.name} has room for ${type.max_services} services, not ${services.length}`;
    return [
      { key: 'services', message, hint: larger.length > 0 ? `Set \`plan\` to ${list(larger, 5, 'or')}.` : undefined },
    ];
  }

  /** Without VAT. The addresses cost nothing more. */
  async price(spec: BalancerSpec): Promise<Price | undefined> {
    const type = await this.plan(spec);
    return type && { monthly: monthly(type, spec.zone), currency: (await this.catalogue.pricing()).currency };
  }

  /** The cheapest first. */
  private async inZone(zone: string | undefined): Promise<BalancerType[]> {
    const types = await this.memo.get('types', () => this.api.all<RawType>('load_balancer_types'));
    return types
      .filter((type) => !Number.isNaN(monthly(type, zone)))
      .sort((a, b) => monthly(a, zone) - monthly(b, zone));
  }
}

function monthly({ prices }: BalancerType, zone: string | undefined): number {
  return Number(prices.find(({ location }) => location === zone)?.price_monthly.net);
}

function under(key: BalancerObjection['key'], objections: { message: string; hint?: string }[]): BalancerObjection[] {
  return objections.map(({ message, hint }) => ({ key, message, hint }));
}
