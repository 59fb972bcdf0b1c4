import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { shortDigest } from '../../src/providers/cloud/labels.js';
import type { AuthorizedKey } from '../../src/providers/cloud/public-keys.js';
import { resource, tagged, type Ec2Api } from './api.js';

const PAIR_TYPES = ['ssh-ed25519', 'ssh-rsa'];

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
      this.api.repeat((ec2, options) => ec2.deleteKeyPair({ KeyName: name }, options)),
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
      make: async () => (await this.api.once((ec2, options) => ec2.importKeyPair(input, options))).KeyPairId ?? '',
    });
    return KeyName;
  }

  private async list(): Promise<(CloudResource & { name: string | undefined })[]> {
    const Filters = this.api.ofInfra;
    const { KeyPairs = [] } = await this.api.repeat((ec2, options) => ec2.describeKeyPairs({ Filters }, options));
    return KeyPairs.map((raw) => ({ ...resource(raw.KeyPairId, raw.Tags), name: raw.KeyName }));
  }
}

function pairKey(keys: AuthorizedKey[]): AuthorizedKey | undefined {
  return keys.find(({ type }) => PAIR_TYPES.includes(type));
}

/** The user data as it is sent: with the keys that do not become the key pair. */
export function fullUserData(keys: AuthorizedKey[], userData: string | undefined): string | undefined {
  const others = keys.filter((key) => key !== pairKey(keys));
  return others.length > 0 ? withKeys(userData, others) : userData;
}

/** A MIME archive. cloud-init tells the kind of a plain part by its first line, and adds these keys to any in it. */
function withKeys(userData: string | undefined, keys: AuthorizedKey[]): string {
  const config = {
    merge_how: [
      { name: 'list', settings: ['append'] },
      { name: 'dict', settings: ['no_replace', 'recurse_list'] },
    ],
    ssh_authorized_keys: keys.map(({ text }) => text),
  };
  const parts = [`Content-Type: text/cloud-config\n\n#cloud-config\n${JSON.stringify(config)}\n`];
  if (userData) parts.unshift(/^(Content-Type|MIME-Version):/i.test(userData) ? userData : plainPart(userData));
  const boundary = `provisioning-${shortDigest(parts.join())}`;
  const body = parts.map((part) => `--${boundary}\n${part}\n`).join('');
  return `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\n\n${body}--${boundary}--\n`;
}

/** Only ASCII passes through a mail parser unharmed. */
function plainPart(text: string): string {
  const type = 'Content-Type: text/plain; charset="utf-8"';
  if (/^[\t\n -~]*$/.test(text)) return `${type}\n\n${text}`;
  return `${type}\nContent-Transfer-Encoding: base64\n\n${Buffer.from(text).toString('base64').replace(/.{76}/g, '$&\n')}`;
}
