// Writes the part of a secrets file that names its keys.
import { stringify } from 'yaml';
import { ProvisioningError } from '../../../base/errors/error.js';
import { entriesOf } from '../../yaml/tree.js';
import type { AgeEntry } from './metadata.js';
import type { Format } from './parse.js';
import { encryptValue } from './value.js';

/** What is left in the clear, by the names that SOPS uses, such as `encrypted_regex`. */
export type MetadataOptions = Record<string, string | boolean>;

/** The oldest version of SOPS that knows all that is written here. */
const VERSION = '3.9.0';

/** `kept` are entries that hold this data key already. `stamped` fills in the time and the MAC. */
export async function newMetadata(
  format: Format,
  dataKey: Uint8Array,
  recipients: string[],
  options: MetadataOptions,
  kept: AgeEntry[] = [],
): Promise<string> {
  const entryOf = async (recipient: string): Promise<AgeEntry> =>
    kept.find((entry) => entry.recipient === recipient) ?? { recipient, enc: await sealFor(recipient, dataKey) };
  const age = (await Promise.all(recipients.map(entryOf))).map(({ enc, recipient }) => ({ enc, recipient }));
  const hasRule = Object.keys(options).some((key) => /_(suffix|regex)$/.test(key));
  const rule = hasRule ? options : { ...options, unencrypted_suffix: '_unencrypted' };
  const sops = { age, lastmodified: '1970-01-01T00:00:00Z', mac: 'ENC[]', ...rule, version: VERSION };
  if (format === 'yaml') return stringify({ sops }, { indent: 4, lineWidth: 0, compat: 'yaml-1.1' });
  if (format === 'json') return `"sops": ${JSON.stringify(sops, null, '\t').replaceAll('\n', '\n\t')}`;
  return entriesOf(sops)
    .map(([key, value]) => flattened(`sops_${key}`, value))
    .join('');
}

function flattened(name: string, value: unknown): string {
  if (typeof value === 'string' || typeof value === 'boolean')
    return `${name}=${String(value).replaceAll('\n', '\\n')}\n`;
  const kind = Array.isArray(value) ? 'list' : 'map';
  return entriesOf(value)
    .map(([key, child]) => flattened(`${name}__${kind}_${key}`, child))
    .join('');
}

async function sealFor(recipient: string, dataKey: Uint8Array): Promise<string> {
  const { Encrypter, armor } = await import('age-encryption');
  const encrypter = new Encrypter();
  try {
    encrypter.addRecipient(recipient);
  } catch {
    // A private key that was pasted by mistake is not repeated.
    const name = recipient.startsWith('age1') ? recipient : 'one of the recipients';
    throw new ProvisioningError('invalid_value', `${name} is not a public age key`, {
      hint: 'One starts with age1. For SSH keys, plugins and key services, use sops.',
    });
  }
  return armor.encode(await encrypter.encrypt(dataKey));
}

/** Puts the present time and the encrypted hash of the values into the metadata's text, in any format. */
export function stamped(metadata: string, hash: string, dataKey: Uint8Array): string {
  const now = new Date().toISOString().replace(/\.\d+/, '');
  return metadata
    .replace(/(?<=lastmodified"?(?::\s*|=)["']?)\d[\dTZ:+-]+/, now)
    .replace(/(?<=[\s"_]mac"?(?::\s*|=)["']?)ENC\[[^\]]*\]/, () => encryptValue(hash, dataKey, now));
}
