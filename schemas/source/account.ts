import Type, { type Static } from 'typebox';
import { closed, mapOf, optional, text } from './definitions.js';

export const account = closed(
  optional({
    type: text('A built-in provider, a module path or a package name. Default: the name of the account'),
    token: text("The API token, usually from a reference. Default: the maker's own variable"),
    endpoint: text("The URL of the API. Default: the maker's own variable, else the public one"),
    username: text('UpCloud: the API user, in place of a token'),
    password: text("UpCloud: that user's password, usually from a reference"),
    region: text('AWS: the region. Default: `AWS_REGION`, or that of the profile'),
    profile: text('AWS: a profile of the shared configuration files'),
    access_key_id: text("AWS: in place of the SDK's credential chain"),
    secret_access_key: text('AWS: goes with `access_key_id`, usually from a reference'),
    session_token: text('AWS: for temporary credentials'),
    options: mapOf(Type.Unknown(), 'Free-form, for a provider from outside the project'),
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
