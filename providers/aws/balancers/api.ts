import type { ElasticLoadBalancingV2 } from '@aws-sdk/client-elastic-load-balancing-v2';
import type { ApiFailure } from '../../../src/providers/cloud/api-error.js';
import { AwsApi, type ClientContext } from '../client.js';

export type ElbApi = AwsApi<ElasticLoadBalancingV2>;

const FAILURES: [RegExp, ApiFailure][] = [
  [/^Throttling/, 'throttled'],
  [/^(ResourceInUse|PriorRequestNotComplete)/, 'busy'],
  [/^TooMany/, 'quota'],
  [/^Duplicate/, 'exists'],
  // A security group that was just made may still be unknown here.
  [/NotFound|^InvalidSecurityGroup/, 'missing'],
  [/^AccessDenied/, 'denied'],
];

const DENIED_HINT = 'Check that the credentials are current, and have the rights of elasticloadbalancing.';

/** Elastic Load Balancing. Its client is imported by the first request. */
export function elbApi(context: ClientContext): ElbApi {
  return new AwsApi(context, {
    async open(options) {
      const { ElasticLoadBalancingV2 } = await import('@aws-sdk/client-elastic-load-balancing-v2');
      return new ElasticLoadBalancingV2(options);
    },
    failures: FAILURES,
    paging: { request: 'Marker', reply: 'NextMarker' },
    hintFor: ({ name }) => (name.startsWith('AccessDenied') ? DENIED_HINT : undefined),
  });
}
