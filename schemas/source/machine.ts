import Type from 'typebox';
import { closed, flag, name, oneOf, optional, text, texts } from './definitions.js';

const firewallRule = closed(
  {
    ...optional({
      port: Type.Unsafe<string | number>({
        type: ['string', 'integer'],
        minimum: 1,
        maximum: 65535,
        pattern: '^\\d{1,5}(-\\d{1,5})?$',
        patternErrorMessage: 'a port or a range, such as 443 or 60000-61000',
        description: 'A port or a range',
      }),
      protocol: oneOf(['tcp', 'udp', 'icmp'], 'Default: tcp'),
      from: texts('Address ranges that may come in. Default: anywhere'),
    }),
  },
  'Traffic that may come in on the public side',
);

const storage = closed(
  {
    name: name('Unique on this server'),
    size_gb: Type.Integer({ minimum: 1, description: 'Its size' }),
    ...optional({
      filesystem: oneOf(['ext4', 'xfs'], 'What the `storage` taskserv formats an empty volume with'),
      mount_path: text('Where the `storage` taskserv mounts it'),
    }),
  },
  'A volume, which outlives its server',
);

/** The server keys that tell a provider what to create. */
export const machineKeys = {
  zone: text("The provider's name for the place"),
  plan: text("The provider's name for the size"),
  image: text('The operating system. Counts only at creation'),
  root_size_gb: Type.Integer({ minimum: 1, description: 'The size of the root disk' }),
  public_ip: flag('False gives it no public address. Default: true'),
  user_data: text('For cloud-init. Counts only at creation'),
  ssh_keys: texts("Public keys let in at creation, besides the operator's own"),
  firewall: Type.Array(firewallRule, { description: 'Inbound rules for the public side; the rest is refused' }),
  storages: Type.Array(storage, { description: 'Volumes to attach' }),
};
