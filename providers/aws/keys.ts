import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { shortDigest } from '../../src/providers/cloud/labels.js';
import { distinctKeys, type AuthorizedKey } from '../../src/providers/cloud/public-keys.js';
import { withCloudConfig } from '../../src/providers/cloud/user-data.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { resource, tagged, type Ec2Api } from './api.js';

const PAIR_TYPES = ['ssh-ed25519', 'ssh-rsa'];
const USER_DATA_BYTES = 16_384;

/** An instance takes one key pair, of only some types. Further keys go to cloud-init beside the user data. */
export class Keys {
  constructor(
    private readonly api: Ec2Api,
    private readonly context: CloudContext,
  ) {}

  async forLaunch(
    keys: AuthorizedKey[],
    userData: string | undefined,
  ): Promise<{ KeyName?: string; UserData?: string }> {
    const first = pairKey(keys);
    const text = fullUserData(keys, userData);
    return {
      KeyName: first && (await this.pair(first)),
      UserData: text ? Buffer.from(text).toString('base64') : undefined,
    };
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('key pair', await this.list(), ({ name }) =>
      this.api.repeat('deleteKeyPair', { KeyName: name }),
    );
  }

  private async pair({ text }: AuthorizedKey): Promise<string> {
    const { owner, shared } = this.context;
    const KeyName = owner.name('key', shortDigest(text));
    const input = {
      KeyName,
      PublicKeyMaterial: Buffer.from(text),
      TagSpecifications: tagged('key-pair', KeyName, owner.labels()),
    };
    await shared.once({
      title: `key pair ${KeyName}`,
      find: async () => (await this.list()).filter(({ name }) => name === KeyName),
      make: async () => (await this.api.once('importKeyPair', input)).KeyPairId ?? '',
    });
    return KeyName;
  }

  private async list(): Promise<(CloudResource & { name: string | undefined })[]> {
    const { KeyPairs = [] } = await this.api.repeat('describeKeyPairs', { Filters: this.api.ofInfra });
    return KeyPairs.map((raw) => ({ ...resource(raw.KeyPairId, raw.Tags), name: raw.KeyName }));
  }
}

export function userDataObjections({ authorizedKeys, user_data }: MachineSpec): Objection[] {
  if (Buffer.byteLength(fullUserData(distinctKeys(authorizedKeys), user_data) ?? '') <= USER_DATA_BYTES) return [];
  return [{ key: 'user_data', message: 'AWS takes at most 16 KiB of user_data and ssh_keys together' }];
}

function pairKey(keys: AuthorizedKey[]): AuthorizedKey | undefined {
  return keys.find(({ type }) => PAIR_TYPES.includes(type));
}

/** The user data as it is sent: with the keys that do not become the key pair. */
function fullUserData(keys: AuthorizedKey[], userData: string | undefined): string | undefined {
  const others = keys.filter((key) => key !== pairKey(keys));
  if (others.length === 0) return userData;
  return withCloudConfig(userData, {
    // Without this, these keys would take the place of any in the user data.
    merge_how: [
      { name: 'list', settings: ['append'] },
      { name: 'dict', settings: ['no_replace', 'recurse_list'] },
    ],
    ssh_authorized_keys: others.map(({ text }) => text),
  });
}
