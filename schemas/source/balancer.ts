import Type, { type Static } from 'typebox';
import {
  closed,
  countOrPercentage,
  duration,
  flag,
  mapOf,
  matching,
  name,
  optional,
  port,
  presence,
  text,
} from './definitions.js';

export const serverChoice = {
  servers: Type.Array(Type.String(), { minItems: 1, description: 'Hostnames or globs. Any may match' }),
  labels: mapOf(Type.String(), 'Labels of servers. All must match'),
};

const service = closed(
  {
    port: port('Where the balancer listens'),
    ...optional({
      target_port: port('Where its targets listen. Default: `port`'),
      health: closed(
        optional({
          http: matching('^/[\\w./~%?=&-]*$', 'a URL path that starts with /', 'It must get a status below 400'),
          port: port('Default: `target_port`'),
        }),
        'How a target is checked. Default: by connecting to it',
      ),
    }),
  },
  'A TCP port',
);

export const balancer = closed(
  optional({
    provider: name('The account. Default: that of its targets'),
    public: flag('False gives it only a private address. Default: true'),
    targets: closed(optional(serverChoice), 'The servers behind it. Required'),
    services: Type.Array(service, { minItems: 1, description: 'Required' }),
    zone: text('Default: that of its first target'),
    plan: text("Default: the provider's smallest that is fit for production"),
    max_unavailable: countOrPercentage('How many targets may be out at once. Default: 1'),
    drain_timeout: duration("How long a target's connections have to end once it is taken out. Default: 30s"),
    protect: flag('True refuses its deletion and its replacement'),
    state: presence,
  }),
  'A TCP load balancer',
);

export type BalancerSettings = Static<typeof balancer>;
