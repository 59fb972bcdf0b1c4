import Type, { type Static } from 'typebox';
import { cluster } from './cluster.js';
import {
  anyMap,
  closed,
  flag,
  format,
  mapOf,
  name,
  names,
  oneOf,
  optional,
  text,
  texts,
  variableName,
} from './definitions.js';
import { defaults } from './server.js';
import { hostnamePart } from './topology.js';

const operation = closed(
  {
    op: oneOf(['add', 'remove', 'replace', 'move', 'copy', 'test'], 'What it does'),
    path: text('A JSON Pointer, such as /labels/tier or /taskservs/-'),
    ...optional({
      from: text('For `move` and `copy`: a JSON Pointer'),
      value: Type.Unknown({ description: 'For `add`, `replace` and `test`' }),
    }),
  },
  'An operation of JSON Patch',
);

const patch = closed(
  {
    ...optional({
      description: text('One line'),
      when: Type.Unknown({ description: 'A reference. The patch applies unless it is false, 0, null or empty' }),
      in: Type.Array(Type.Unknown(), { description: 'The patch applies only if `when` is one of these' }),
      providers: names('The types of provider that it applies to. Default: all'),
      pools: names("The class's pools whose servers it changes. Default: all, unless it has `clusters`"),
      clusters: names("In place of `pools`: the class's clusters that it changes"),
    }),
    patch: Type.Array(operation, { description: 'Carried out in this order' }),
  },
  'A conditional change',
);

const init = closed(
  optional({
    variables: mapOf(anyMap('Values by variable'), 'By type of provider: values that are written out'),
    public: mapOf(
      Type.Array(Type.Integer({ minimum: 1, maximum: 65535 }), { description: 'TCP ports' }),
      'By pool: the ports that the firewall opens besides SSH',
    ),
    trusted: texts('Ranges that the `firewall` taskserv must let in, such as a pod network'),
    short: mapOf(
      closed(
        {
          value: Type.Unknown({ description: 'What is written' }),
          ...optional({
            note: text('The comment beside it'),
            placeholder: flag('True says that the value must be filled in'),
            commented: flag('True writes the line as a comment'),
          }),
        },
        'One line of the settings',
      ),
      'By variable. With it, the settings show only these and what must be written. The class brings its own firewall',
      variableName,
    ),
  }),
  'What `init --class` writes into new settings. Changing it needs no new version',
);

const loadBalancer = closed(
  {
    pools: names("The class's pools whose servers are its targets"),
    services: Type.Unknown({ description: 'As in the settings' }),
    ...optional({
      min_targets: Type.Integer({
        minimum: 1,
        description: 'It is made only for this many servers or more. Default: 1',
      }),
      when: Type.Unknown({ description: 'A reference. It is made unless that is false, 0, null or empty' }),
      public: Type.Unknown({ description: 'As in the settings' }),
    }),
  },
  'A load balancer. An entry of its name under `load_balancers` is merged over it, and has it made in any case',
);

const dnsNames = closed(
  {
    names: Type.Unknown({ description: 'Whole names. Each that lies in a zone of the settings gets a record' }),
    pools: names("The class's pools whose servers the names point to"),
    ...optional({ load_balancer: name("One of the class's. Where it is made, the names point to it instead") }),
  },
  'Names for some servers',
);

/** Its templates are checked once their variables are filled in. */
export const classFile = closed(
  {
    version: text('A semantic version. Any change to a class that is in use needs a new one'),
    pools: mapOf(
      closed(
        optional({
          description: text('One line'),
          replicas: anyMap('A JSON Schema for the number of servers, with a default'),
          server: anyMap('Any server key'),
        }),
        'A kind of server',
      ),
      'The kinds of server',
      hostnamePart('A pool'),
    ),
    ...optional({
      format,
      description: text('One line'),
      private_network: flag('True warns of a cloud account that has no `network`'),
      variables: mapOf(
        anyMap('A JSON Schema'),
        'One with no default is required; `immutable: true` fixes it while servers live; `secret: true` masks it',
        variableName,
      ),
      clusters: mapOf(
        Type.Unsafe<Record<string, unknown>>({ type: 'object' }),
        'Each becomes TOPOLOGY-NAME',
        name('A cluster'),
      ),
      load_balancers: mapOf(loadBalancer, 'Each becomes TOPOLOGY-NAME', hostnamePart('A load balancer')),
      dns: Type.Array(dnsNames, { description: 'Records in the zones of the settings' }),
      init,
      patches: Type.Array(patch, { description: 'Applied in this order' }),
      defaults: anyMap('Server keys that are filled in after the patches, where they are still missing'),
      providers: mapOf(
        closed(
          optional({
            variables: mapOf(anyMap('Keywords'), "Merged over the variables' schemas", variableName),
            defaults: anyMap("Merged over the class's `defaults`"),
          }),
          'What differs at one type of provider',
        ),
        'By type of provider',
      ),
    }),
  },
  'A versioned template for pools of servers',
);

/** For editors, which can help with the templates too. */
export const publishedClass: unknown = JSON.parse(
  JSON.stringify(classFile, (key, schema: { type?: unknown; description?: string }) => {
    if (key === 'server' || key === 'defaults') return { ...defaults, description: schema.description };
    return key === 'clusters' && schema.type === 'object' ? { ...schema, additionalProperties: cluster } : schema;
  }),
);

export type ClassFile = Static<typeof classFile>;
export type Patch = Static<typeof patch>;
export type Operation = Static<typeof operation>;
