import type { Static } from 'typebox';
import { closed, optional, text } from './definitions.js';

export const account = closed(
  optional({
    type: text('The type of provider. Default: the name of the account'),
    token: text("The API token, usually from a reference. Default: the maker's own variable"),
    network: closed(
      optional({
        range: text('The addresses of a private network to create, such as 10.0.0.0/24'),
        existing: text('The name of a network to use, which is never deleted'),
      }),
      "The servers' private network",
    ),
  }),
  'An account at a provider',
);

export type AccountSettings = Static<typeof account>;
