import Type, { type Static } from 'typebox';
import { serverChoice } from './balancer.js';
import { closed, flag, name, oneOf, optional, presence, text, texts } from './definitions.js';

const record = closed(
  {
    name: text('Within the zone, or whole. `@` is the zone itself, and `*` a wildcard'),
    ...optional({
      type: oneOf(['A', 'AAAA', 'CNAME', 'TXT', 'MX', 'CAA', 'SRV'], 'Default: what the address needs, usually `A`'),
      load_balancer: name('It points to this load balancer'),
      ...serverChoice,
      address: oneOf(['public', 'private'], "Which of the servers' addresses it has. Default: `public`"),
      values: texts('In place of servers or a balancer. They need a `type`'),
      ttl: Type.Integer({
        minimum: 1,
        maximum: 604_800,
        description: 'Seconds. Default: 60 where it follows servers or a balancer, else 300',
      }),
      adopt: flag('True takes over a record of this name and type that no infra owns'),
      state: presence,
    }),
  },
  'All records of one name and type',
);

export const zone = closed(
  optional({
    provider: name('The account that has the zone. Required'),
    records: Type.Array(record, { description: 'The records that this infra owns in it' }),
  }),
  'A DNS zone that exists already',
);

export type ZoneSettings = Static<typeof zone>;
export type RecordSettings = Static<typeof record>;
