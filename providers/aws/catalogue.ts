import type { _InstanceType, Image, InstanceTypeInfo } from '@aws-sdk/client-ec2';
import { tolerate, unlessMissing } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { Memo } from '../../src/base/memo.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { filters, type Ec2Api } from './api.js';
import { userDataObjections } from './keys.js';

/** Images that can be named by their system. Each is searched in its publisher's account, since anyone can copy a name. */
const SYSTEMS = [
  {
    names: /^debian-(\d+)$/,
    owner: '136693071363',
    pattern: (version: string, isArm: boolean) => `debian-${version}-${isArm ? 'arm64' : 'amd64'}-2*`,
  },
  {
    names: /^ubuntu-(\d\d\.\d\d)$/,
    owner: '099720109477',
    pattern: (version: string, isArm: boolean) =>
      `ubuntu/images/hvm-ssd*/ubuntu-*-${version}-${isArm ? 'arm64' : 'amd64'}-server-*`,
  },
  {
    names: /^amazon-linux-(\d{4})$/,
    owner: 'amazon',
    pattern: (version: string, isArm: boolean) => `al${version}-ami-${version}*-${isArm ? 'arm64' : 'x86_64'}`,
  },
];

/** By the image's name. Bitnami comes first, because its names also mention the system below. */
const LOGINS: [RegExp, string][] = [
  [/bitnami/i, 'bitnami'],
  [/ubuntu/i, 'ubuntu'],
  [/debian/i, 'admin'],
  [/^fedora-cloud/i, 'fedora'],
  [/^rocky/i, 'rocky'],
  [/^centos\D*[78]\b/i, 'centos'],
];

const SUGGESTED_IMAGES = ['debian-12', 'debian-13', 'ubuntu-22.04', 'ubuntu-24.04', 'amazon-linux-2023'];

/** What the region offers, each part read at most once. */
export class Catalogue {
  private readonly memo = new Memo();

  constructor(private readonly api: Ec2Api) {}

  async objections(spec: MachineSpec): Promise<Objection[]> {
    const { zone, plan, image, storages, root_size_gb } = spec;
    const region = `AWS in ${await this.api.region()}`;
    const zones = await this.zones();
    const place = zones.includes(zone ?? '') ? zone : undefined;
    const [plans, type] = await Promise.all([this.plans(place), this.type(plan)]);
    const found = image === undefined ? undefined : await this.image(image, plan);
    const objections = [
      ...unlessOffered('zone', zone, zones, region),
      ...unlessOffered('plan', plan, plans, place ? `AWS in ${place}` : region),
    ];
    const otherImages = SUGGESTED_IMAGES.filter((name) => name !== image);
    if (!found) objections.push(...unlessOffered('image', image, otherImages, region));
    if (found?.Architecture && type && !runs(type, found.Architecture)) {
      objections.push({ key: 'image', message: `${image} is for ${found.Architecture}, which ${plan} does not run` });
    }
    if (found?.State && found.State !== 'available') {
      objections.push({ key: 'image', message: `The image ${image} cannot be used: AWS lists it as ${found.State}` });
    }
    const imageGb = found && rootSizeOf(found);
    if (root_size_gb && imageGb && root_size_gb < imageGb) {
      objections.push({ key: 'root_size_gb', message: `${image} needs a root disk of at least ${imageGb} GB` });
    }
    if (storages?.length && type?.Hypervisor === 'xen') {
      const hint = 'Choose a Nitro type, such as t3.small.';
      objections.push({ key: 'plan', message: `On ${plan}, volumes have no stable device path`, hint });
    }
    return [...objections, ...userDataObjections(spec)];
  }

  async canRun(plan: string, architecture: string): Promise<boolean> {
    const type = await this.type(plan);
    return !type || runs(type, architecture);
  }

  /** By its id, or the newest of a system for the plan's processor. */
  async image(name: string, plan: string | undefined): Promise<Image | undefined> {
    const type = await this.type(plan);
    const isArm = !!type && runs(type, 'arm64');
    const system = SYSTEMS.find(({ names }) => names.test(name));
    if (!system && !/^ami-[0-9a-f]+$/.test(name)) return undefined;
    const query = system
      ? {
          Owners: [system.owner],
          Filters: filters({ name: system.pattern(system.names.exec(name)![1]!, isArm), state: 'available' }),
        }
      : { ImageIds: [name] };
    const reply = await this.memo.get(JSON.stringify(query), () =>
      unlessMissing(this.api.repeat('describeImages', query)),
    );
    return reply?.Images?.toSorted((a, b) => (b.CreationDate ?? '').localeCompare(a.CreationDate ?? ''))[0];
  }

  async zones(): Promise<string[]> {
    const reply = await this.memo.get('zones', () => this.api.repeat('describeAvailabilityZones', {}));
    return (reply.AvailabilityZones ?? []).flatMap(({ ZoneName }) => ZoneName ?? []);
  }

  private async plans(zone: string | undefined): Promise<string[]> {
    const query = zone ? { LocationType: 'availability-zone' as const, Filters: filters({ location: zone }) } : {};
    const offerings = await this.memo.get(`plans in ${zone}`, () =>
      this.api.list('describeInstanceTypeOfferings', query, (page) => page.InstanceTypeOfferings),
    );
    return offerings.flatMap(({ InstanceType }) => InstanceType ?? []);
  }

  private async type(plan: string | undefined): Promise<InstanceTypeInfo | undefined> {
    if (!plan) return undefined;
    const query = { InstanceTypes: [plan as _InstanceType] };
    const reply = await this.memo.get(`type ${plan}`, () =>
      tolerate(this.api.repeat('describeInstanceTypes', query), 'refused', 'missing'),
    );
    return reply?.InstanceTypes?.[0];
  }
}

export function rootSizeOf({ BlockDeviceMappings, RootDeviceName }: Image): number | undefined {
  return BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === RootDeviceName)?.Ebs?.VolumeSize;
}

export function loginOf({ Name = '' }: Image): string {
  return LOGINS.find(([pattern]) => pattern.test(Name))?.[1] ?? 'ec2-user';
}

function runs({ ProcessorInfo }: InstanceTypeInfo, architecture: string): boolean {
  return ProcessorInfo?.SupportedArchitectures?.some((each) => each === architecture) ?? true;
}
