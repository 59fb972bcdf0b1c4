import { EC2, type Filter, type ResourceType, type Tag, type TagSpecification } from '@aws-sdk/client-ec2';
import type { ApiFailure } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { AwsApi } from './client.js';

const FAILURES: [RegExp, ApiFailure][] = [
  [/^(RequestLimitExceeded|Throttling(Exception)?)$/, 'throttled'],
  [
    /^(DependencyViolation|Incorrect\w*State|VolumeInUse|InvalidPlacementGroup\.InUse|InvalidSubnet\.Conflict)$/,
    'busy',
  ],
  [/LimitExceeded$/, 'quota'],
  [/^Insufficient\w*Capacity$/, 'soldOut'],
  [/\.Duplicate$|^Resource\.AlreadyAssociated$|^RouteAlreadyExists$/, 'exists'],
  [/\.(NotFound|Malformed|Unknown)$/, 'missing'],
  [/^(AuthFailure|UnauthorizedOperation|RequestExpired|OptInRequired)$/, 'denied'],
];

const FREE_PLAN_HINT =
  "An account on AWS's free plan can start only a few types, such as t3.small and c7i-flex.large. Choose one, or upgrade the account.";

export class Ec2Api extends AwsApi<EC2> {
  readonly ofInfra: Filter[];

  constructor(context: CloudContext) {
    super(context, {
      open: (options) => new EC2(options),
      failures: FAILURES,
      hintFor: ({ message }) => (/not eligible for Free Tier/i.test(message) ? FREE_PLAN_HINT : undefined),
    });
    this.ofInfra = filters({ [`tag:${LABEL.infra}`]: context.owner.infra });
  }
}

export function filters(values: Record<string, string | string[]>): Filter[] {
  return Object.entries(values).map(([Name, value]) => ({ Name, Values: [value].flat() }));
}

export function tags(labels: Labels): { Key: string; Value: string }[] {
  return Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
}

export function tagged(ResourceType: ResourceType, name: string, labels: Labels): TagSpecification[] {
  return [{ ResourceType, Tags: tags({ Name: name, ...labels }) }];
}

export function resource(id: string | undefined, list: Tag[] = []): CloudResource {
  return { id: id ?? '', labels: Object.fromEntries(list.map(({ Key = '', Value = '' }) => [Key, Value])) };
}
