import Type, { type Static } from 'typebox';
import { closed, flag, mapOf, oneOf, optional, text } from './definitions.js';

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
    engine: oneOf(['podman', 'docker'], 'Container: default `podman`, or `docker` where only that is installed'),
    base_image: text('Container: the Debian or Ubuntu image that the server image is built on. Default: Debian 12'),
    publish_ssh: flag('Container: publishes SSH on 127.0.0.1. Default: where container addresses cannot be reached'),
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
