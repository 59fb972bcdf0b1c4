import Type, { type Static } from 'typebox';
import { closed, flag, mapOf, matching, oneOf, optional, text } from './definitions.js';

const image = closed(
  {
    url: matching('^https?://[^\\s]+$', 'an http or https URL', 'Where it is downloaded from'),
    checksum: matching(
      '^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$',
      'sha256: or sha512:, and the digits',
      'Of the file',
    ),
  },
  'A cloud image',
);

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
    base_image: text('Container: the image to build on. QEMU: the `image` of a server that names none'),
    accelerator: oneOf(['kvm', 'hvf', 'tcg'], 'QEMU: `tcg` emulates. Default: KVM or HVF where they work'),
    mirror: text("QEMU: a URL that takes the place of each image's own site"),
    images: mapOf(image, 'QEMU: further names of images'),
    publish_ssh: flag('Container: publishes SSH on 127.0.0.1. Default: where container addresses cannot be reached'),
    server: text('RFC 2136: the primary name server, as HOST or HOST:PORT'),
    key: closed(
      {
        name: text('As the name server knows it'),
        ...optional({
          algorithm: oneOf(['hmac-sha256', 'hmac-sha384', 'hmac-sha512', 'hmac-sha1'], 'Default: `hmac-sha256`'),
        }),
        secret: text('In base 64, usually from a reference'),
      },
      'RFC 2136: the TSIG key that may update and transfer the zones',
    ),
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
