import { createCipheriv, createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { armor, Encrypter, generateX25519Identity, identityToRecipient } from 'age-encryption';
import { stringify } from 'yaml';

export function encryptValue(text, dataKey, associatedData, type = 'str') {
  const iv = randomBytes(32);
  const cipher = createCipheriv('aes-256-gcm', dataKey, iv).setAAD(Buffer.from(associatedData));
  const data = Buffer.concat([cipher.update(text), cipher.final()]);
  const [data64, iv64, tag64] = [data, iv, cipher.getAuthTag()].map((bytes) => bytes.toString('base64'));
  return `ENC[AES256_GCM,data:${data64},iv:${iv64},tag:${tag64},type:${type}]`;
}

/**
 * Writes `values` as a SOPS file, without the sops program: JSON if `path` ends in .json, else YAML.
 * Returns the age key, for SOPS_AGE_KEY. Pass that `key` again for a second file, or to rotate a value.
 */
export async function writeSopsFile(path, values, key = undefined) {
  const identity = key ?? (await generateX25519Identity());
  const dataKey = randomBytes(32);
  const hash = createHash('sha512');

  const encrypt = (value, keys) => {
    if (value === null || value === '') return value;
    if (Array.isArray(value)) return value.map((item) => encrypt(item, keys));
    if (typeof value === 'object') {
      return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, encrypt(child, [...keys, name])]));
    }
    const text = typeof value === 'boolean' ? (value ? 'True' : 'False') : String(value);
    hash.update(text);
    if (keys.some((name) => name.endsWith('_unencrypted'))) return value;
    const type = { string: 'str', boolean: 'bool', number: Number.isInteger(value) ? 'int' : 'float' }[typeof value];
    return encryptValue(text, dataKey, `${keys.join(':')}:`, type);
  };
  const document = encrypt(values, []);

  const recipient = await identityToRecipient(identity);
  const encrypter = new Encrypter();
  encrypter.addRecipient(recipient);
  const lastmodified = '2025-01-01T00:00:00Z';
  document.sops = {
    age: [{ recipient, enc: armor.encode(await encrypter.encrypt(dataKey)) }],
    lastmodified,
    mac: encryptValue(hash.digest('hex').toUpperCase(), dataKey, lastmodified),
    unencrypted_suffix: '_unencrypted',
    version: '3.10.0',
  };
  writeFileSync(
    path,
    path.endsWith('.json') ? JSON.stringify(document) : stringify(document, { version: '1.1', lineWidth: 0 }),
  );
  return identity;
}
