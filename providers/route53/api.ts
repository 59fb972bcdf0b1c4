import type { Route53 } from '@aws-sdk/client-route-53';
import type { ApiFailure } from '../../src/providers/cloud/api-error.js';
import { Waiter } from '../../src/providers/cloud/waiter.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import { AwsApi } from '../aws/client.js';

export type Route53Api = AwsApi<Route53>;

const FAILURES: [RegExp, ApiFailure][] = [
  [/^(Throttling|PriorRequestNotComplete)/, 'throttled'],
  [/^NoSuchHostedZone/, 'missing'],
  [/^AccessDenied/, 'denied'],
];

/** Route 53 has no regions. One only tells the SDK which partition is meant, such as China. */
const ANY_REGION = 'us-east-1';

const DENIED_HINT = 'Check that the credentials are current, and have the rights of route53.';

/** Its client is imported by the first request. */
export function route53Api(context: ProviderContext): Route53Api {
  const waiter = new Waiter(context.signal, context.clock);
  return new AwsApi(
    { ...context, waiter },
    {
      async open(options) {
        const { Route53 } = await import('@aws-sdk/client-route-53');
        return new Route53({ ...options, region: options.region ?? ANY_REGION });
      },
      failures: FAILURES,
      hintFor: ({ name }) => (name.startsWith('AccessDenied') ? DENIED_HINT : undefined),
    },
  );
}
