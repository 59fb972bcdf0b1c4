import { ProvisioningError } from '../../src/base/errors/error.js';
import { tolerate } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { Memo } from '../../src/base/memo.js';
import type { Operator } from '../../src/base/operator.js';
import type { MachineSpec, Objection, Price } from '../../src/providers/provider.js';
import { PAGE_SIZE, type UpCloudApi } from './api.js';
import type { RawPlan } from './balancer-shapes.js';

interface Plan {
  name: string;
  storage_size: number;
  storage_tier?: string | null;
}

interface Template {
  uuid: string;
  title: string;
  size: number;
  template_type?: 'cloud-init' | 'native';
}

type ZonePrices = { name: string } & Record<string, { amount: number; price: number } | undefined>;

export const VOLUME_TIER = 'maxiops';
/** For a plan that includes no disk. */
const ROOT_GB = 20;
/** No more are billed in a month. */
const HOURS = 672;

/** What UpCloud offers, each part read at most once. */
export class Catalogue {
  private readonly memo = new Memo();

  constructor(
    private readonly api: UpCloudApi,
    private readonly operator: Operator,
  ) {}

  async objections({ zone, plan, image, user, root_size_gb: rootGb }: MachineSpec): Promise<Objection[]> {
    const [zones, plans, templates] = await Promise.all([this.zones(), this.list<Plan>('plan'), this.templates()]);
    const template = image === undefined ? undefined : find(templates, image);
    if (template && shortName(template) === 'debian-13' && user && user !== 'root') {
      this.operator.warn(
        `UpCloud's Debian 13 is reported to let no key in when the login is not root. If ${user} is refused, leave out ssh.user`,
      );
    }
    const images = templates.map((each) => shortName(each) ?? each.title);
    const planNames = plans.map(({ name }) => name);
    const objections = [
      ...unlessOffered('zone', zone, zones, 'UpCloud'),
      ...unlessOffered('plan', plan, planNames, 'UpCloud'),
    ];
    if (!template) objections.push(...unlessOffered('image', image, images, 'UpCloud'));
    if (template && rootGb && rootGb < template.size) {
      objections.push({ key: 'root_size_gb', message: `${image} needs a root disk of at least ${template.size} GB` });
    }
    return objections;
  }

  async zones(): Promise<string[]> {
    return (await this.list<{ id: string }>('zone')).map(({ id }) => id);
  }

  balancerPlans(): Promise<RawPlan[]> {
    return this.memo.get('balancer plans', () => this.api.get<RawPlan[]>('/load-balancer/plans', { limit: PAGE_SIZE }));
  }

  async hasCloudInit(image: string): Promise<boolean> {
    return find(await this.templates(), image)?.template_type === 'cloud-init';
  }

  /** The disk to clone: by default as large and as fast as the plan includes. */
  async rootDisk(spec: MachineSpec): Promise<{ storage: string; size: number; tier: string }> {
    const template = find(await this.templates(), spec.image ?? '');
    if (!template) throw new ProvisioningError('unknown_image', `There is no image "${spec.image}" at UpCloud`);
    const { includedGb, tier } = await this.included(spec);
    return { storage: template.uuid, size: spec.root_size_gb ?? Math.max(includedGb || ROOT_GB, template.size), tier };
  }

  async price(spec: MachineSpec): Promise<Price | undefined> {
    const { prices } = await this.memo.get('price', () => this.api.get<{ prices: { zone: ZonePrices[] } }>('/price'));
    const here = prices.zone.find(({ name }) => name === spec.zone);
    const cents = (item: string): number => (here?.[item] ? here[item].price / here[item].amount : NaN);
    const { includedGb, tier } = await this.included(spec);
    const extraGb = Math.max(0, (spec.root_size_gb ?? (includedGb || ROOT_GB)) - includedGb);
    const hourly = (spec.storages ?? []).reduce(
      (sum, { size_gb }) => sum + size_gb * cents(`storage_${VOLUME_TIER}`),
      cents(`server_plan_${spec.plan}`) + (extraGb && extraGb * cents(`storage_${tier}`)),
    );
    if (Number.isNaN(hourly)) return undefined;
    // Prices come in the account's currency, which a subaccount may not be allowed to read.
    const currency = await this.memo.get('currency', () => tolerate(this.currency(), 'denied', 'missing'));
    return currency ? { monthly: (hourly * HOURS) / 100, currency } : undefined;
  }

  private async currency(): Promise<string | undefined> {
    const { account } = await this.api.get<{ account: { username: string } }>('/account');
    const path = `/account/details/${encodeURIComponent(account.username)}`;
    return (await this.api.get<{ account: { currency?: string } }>(path)).account.currency;
  }

  private async included({ plan }: MachineSpec): Promise<{ includedGb: number; tier: string }> {
    const found = (await this.list<Plan>('plan')).find(({ name }) => name === plan);
    return { includedGb: found?.storage_size ?? 0, tier: found?.storage_tier || VOLUME_TIER };
  }

  private list<Raw>(kind: string): Promise<Raw[]> {
    return this.memo.get(kind, () => this.api.list<Raw>(`/${kind}`, kind));
  }

  private templates(): Promise<Template[]> {
    return this.memo.get('templates', () => this.api.pages<Template>('/storage/template', 'storage'));
  }
}

/** By id, title or short name. Of several with one short name, the plain one has the shortest title. */
function find(templates: Template[], image: string): Template | undefined {
  return (
    templates.find(({ uuid, title }) => image === uuid || image === title) ??
    templates.filter((each) => shortName(each) === image).sort((a, b) => a.title.length - b.title.length)[0]
  );
}

/** `debian-12` for "Debian GNU/Linux 12 (Bookworm)". Only UpCloud's own templates have one. */
function shortName({ uuid, title }: Template): string | undefined {
  const [, system, version] = /^([a-z]+)\D*(\d+(?:\.\d+)?)/.exec(title.toLowerCase()) ?? [];
  return system && uuid.startsWith('01000000-') ? `${system}-${version}` : undefined;
}
