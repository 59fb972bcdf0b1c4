import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { messageOf } from '../../../base/errors/error.js';
import { readSource } from '../../yaml/source.js';
import { readMetadata, type Metadata } from './metadata.js';
import { formatOf, parse, type Format } from './parse.js';
import { invalid, leavesOf, type Leaf, type SopsPath, type SopsTree } from './tree.js';
import { decryptValue, looksEncrypted, sopsText, type Plain } from './value.js';

/** SOPS starts the hash with these bytes when only encrypted values count. */
export const MAC_ONLY_ENCRYPTED_SEED = Buffer.from(
  '8a3fd2ad54ce66527b1034f3d147be0b0b975b3bf44f72c6fdadec8176f27d69',
  'hex',
);
export const CHANGED_HINT =
  'Restore it from version control, and change it only with `provisioning secrets` or sops, also to resolve a merge.';

export interface SopsFile {
  path: string;
  text: string;
  format: Format;
  values: SopsTree;
  metadata: Metadata;
}

/** What each encrypted leaf holds. */
export type Plaintexts = Map<Leaf, Plain>;

/** Parses a SOPS file without decrypting it. Returns undefined if there is no such file. */
export function readSopsFile(path: string): SopsFile | undefined {
  let text: string;
  try {
    if (!statSync(path, { throwIfNoEntry: false })) return undefined;
    ({ text } = readSource(path));
  } catch (error) {
    throw invalid(messageOf(error));
  }
  return parseSopsFile(path, text);
}

export function parseSopsFile(path: string, text: string): SopsFile {
  const format = formatOf(path, text);
  const parsed = parse(path, text, format);
  const metadata = readMetadata(parsed.metadata);
  if (!metadata) {
    const hint = 'Encrypt it with `sops encrypt --in-place --age RECIPIENT FILE`.';
    throw invalid(`${path} is not encrypted: it has no SOPS metadata with a MAC`, undefined, hint);
  }
  const file = { path, text, format, values: parsed.values, metadata };
  for (const [leaf, at] of encryptedLeaves(file)) {
    if (!looksEncrypted(leaf.stored))
      throw invalid(`${at.join('.')} in ${path} is not encrypted`, leaf.position, CHANGED_HINT);
  }
  return file;
}

/** The values that must be encrypted, with their paths. SOPS encrypts neither null nor empty text. */
export function encryptedLeaves({ values, metadata }: SopsFile): [Leaf, SopsPath][] {
  return leavesOf(values).filter(
    ([{ stored }, path]) =>
      stored !== null && stored !== '' && (metadata.rule?.(mapKeys(path)) ?? looksEncrypted(stored)),
  );
}

/** Decrypts all values, and throws unless the MAC shows that the whole file is as SOPS wrote it. */
export function decryptFile(file: SopsFile, dataKey: Uint8Array): Plaintexts {
  const { mac, lastModified, macOnlyEncrypted } = file.metadata;
  const encrypted = new Map(encryptedLeaves(file));
  const plaintexts: Plaintexts = new Map();
  const hash = createHash('sha512');
  if (macOnlyEncrypted) hash.update(MAC_ONLY_ENCRYPTED_SEED);

  for (const [leaf, path] of leavesOf(file.values)) {
    if (!encrypted.has(leaf)) {
      if (!macOnlyEncrypted) hash.update(sopsText(leaf.stored));
      continue;
    }
    const decrypted = decryptValue(String(leaf.stored), dataKey, `${mapKeys(path).join(':')}:`);
    if (!decrypted) {
      const message = `${path.join('.')} in ${file.path} is damaged, or was moved or renamed`;
      throw invalid(message, leaf.position, CHANGED_HINT);
    }
    hash.update(decrypted.bytes);
    plaintexts.set(leaf, decrypted.value);
  }

  if (decryptValue(mac, dataKey, lastModified)?.value !== hash.digest('hex').toUpperCase()) {
    throw invalid(`${file.path} was changed after it was encrypted: its MAC does not match`, undefined, CHANGED_HINT);
  }
  return plaintexts;
}

export function mapKeys(path: SopsPath): string[] {
  return path.filter((key) => typeof key === 'string');
}
