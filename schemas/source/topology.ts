import Type, { type Static } from 'typebox';
import { anyMap, closed, mapOf, matching, name, optional, presence, text, variables } from './definitions.js';

/** Topologies and pools lend their names to servers, so they keep to what every provider takes in a hostname. */
export const hostnamePart = (description: string): Type.TString =>
  matching(
    '^[A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?$',
    'up to 40 letters, digits or dashes, with no dash at an end',
    description,
  );

const pool = closed(
  optional({
    class: name("One of the class's pools. Default: the name of this pool"),
    replicas: Type.Integer({ minimum: 0, description: "How many servers it has. Default: the class's" }),
    variables: variables("Values for this pool, over the topology's"),
    server: anyMap("Any server key, over the class's and the topology's"),
  }),
  'Servers named TOPOLOGY-POOL-N',
);

export const topology = closed(
  optional({
    class: name('A class of the library. Required, here or in a file that this one extends'),
    version: text('The versions of the class that are acceptable, as a range'),
    variables: variables("Values for the class's variables"),
    server: anyMap("Any server key, over the class's"),
    pools: mapOf(pool, 'A pool of the class that cannot be empty is there even if it is not listed', hostnamePart('')),
    state: presence,
  }),
  'One use of a class',
);

export type TopologySettings = Static<typeof topology>;
export type PoolSettings = Static<typeof pool>;
