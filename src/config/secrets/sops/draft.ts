// A secrets file that has been decrypted in memory, to be changed and encrypted again.
import { createHash, randomBytes } from 'node:crypto';
import { decryptFile, MAC_ONLY_ENCRYPTED_SEED, mapKeys, parseSopsFile, type SopsFile } from './file.js';
import { joinMetadata, marginAt, replaceSlots, slotsIn, spell, splitMetadata, type Slot } from './layout.js';
import { readMetadata } from './metadata.js';
import { newMetadata, stamped, type MetadataOptions } from './new-metadata.js';
import { formatOf, parse, type Format } from './parse.js';
import { invalid } from './tree.js';
import { decryptValue, encryptValue, looksEncrypted, sopsText } from './value.js';

const associatedData = ({ path }: Slot): string => `${mapKeys(path).join(':')}:`;

/** Equal for two slots of which one can take the other's encrypted text. */
const identityOf = (slot: Slot): string =>
  JSON.stringify([associatedData(slot), slot.isComment, typeof slot.value === 'string', sopsText(slot.value)]);

export class Draft {
  /** The encrypted texts of what the file held, which stay as they are wherever that is unchanged. */
  private readonly encrypted = new Map<string, string[]>();

  private constructor(
    readonly path: string,
    readonly format: Format,
    /** The values and comments, in the clear. */
    public text: string,
    private metadata: string,
    private dataKey: Uint8Array,
  ) {}

  static async create(path: string, recipients: string[], options: MetadataOptions): Promise<Draft> {
    const format = formatOf(path, '');
    const dataKey = randomBytes(32);
    const metadata = await newMetadata(format, dataKey, recipients, options);
    return new Draft(path, format, format === 'json' ? '{}\n' : '', metadata, dataKey);
  }

  static open(file: SopsFile, dataKey: Uint8Array): Draft {
    decryptFile(file, dataKey);
    const { format } = file;
    const { body, metadata } = splitMetadata(file.text.replaceAll('\r\n', '\n'), format);
    const draft = new Draft(file.path, format, '', metadata, dataKey);
    const slots = slotsIn(body, format);
    draft.text = replaceSlots(body, slots, (slot) => {
      const { value: stored, isComment } = slot;
      if (!looksEncrypted(stored) || (!isComment && !file.metadata.rule?.(mapKeys(slot.path)))) return undefined;
      // SOPS may have counted a comment to another map than its place suggests.
      const homes = isComment ? [slot, ...slots].flatMap(parentsOf) : [slot];
      const opened = homes.map((home) => decryptValue(String(stored), dataKey, associatedData(home))).find(Boolean);
      if (!opened) return undefined;
      const { value } = opened;
      if (Buffer.isBuffer(value))
        throw invalid(`A secret in ${file.path} is not text`, undefined, 'Change this file with sops.');
      const identity = identityOf({ ...slot, value });
      draft.encrypted.set(identity, [...(draft.encrypted.get(identity) ?? []), body.slice(slot.start, slot.end)]);
      return isComment ? `#${String(value)}` : spell(value, format, slot.isInBrackets, marginAt(body, slot.start));
    });
    return draft;
  }

  /** With `rotates`, every value is encrypted anew under another data key, which former recipients never had. */
  async setRecipients(recipients: string[], rotates: boolean): Promise<void> {
    if (rotates) {
      this.dataKey = randomBytes(32);
      this.encrypted.clear();
    }
    const earlier = this.parsedMetadata();
    this.metadata = await newMetadata(
      this.format,
      this.dataKey,
      recipients,
      earlier.options,
      rotates ? [] : earlier.age,
    );
  }

  /** The text of the encrypted file. Throws where `text` is not a map of secrets. */
  encrypt(): string {
    const { path, format, text, dataKey } = this;
    const plain = parse(path, text, format, { isDraft: true });
    if (plain.metadata instanceof Map ? plain.metadata.size > 0 : plain.metadata)
      throw invalid(`${path} cannot hold a secret named sops, since SOPS keeps its metadata there`);
    const { rule, macOnlyEncrypted } = this.parsedMetadata();
    const unused = structuredClone(this.encrypted);
    const hash = createHash('sha512').update(macOnlyEncrypted ? MAC_ONLY_ENCRYPTED_SEED : '');
    const body = replaceSlots(text, slotsIn(text, format), (slot) => {
      const { value, isComment, isInBrackets } = slot;
      const isSecret = rule?.(mapKeys(slot.path)) ?? true;
      if (!isComment && (isSecret || !macOnlyEncrypted)) hash.update(sopsText(value));
      if (value === null || value === '' || (isComment && looksEncrypted(value))) return undefined;
      if (!isSecret) return isComment ? undefined : unambiguous(text, slot, format);
      const kept = unused.get(identityOf(slot))?.shift();
      if (kept !== undefined && kept.startsWith('"') === Boolean(isInBrackets)) return kept;
      const stored = encryptValue(value, dataKey, associatedData(slot), isComment);
      if (isComment) return `#${stored}`;
      return isInBrackets ? `"${stored}"` : stored;
    });
    const result = joinMetadata(body, stamped(this.metadata, hash.digest('hex').toUpperCase(), dataKey), format);
    // Never write a file that would not open again.
    decryptFile(parseSopsFile(path, result), dataKey);
    return result;
  }

  private parsedMetadata(): NonNullable<ReturnType<typeof readMetadata>> {
    const text = joinMetadata(this.format === 'json' ? '{}' : '', this.metadata, this.format);
    const metadata = readMetadata(parse(this.path, text, this.format).metadata);
    if (metadata?.rule) return metadata;
    throw invalid(
      `${this.path} has a rule for what to encrypt that only sops knows`,
      undefined,
      'Change it with sops.',
    );
  }
}

const parentsOf = (slot: Slot): Slot[] =>
  [...slot.path, ''].map((_, dropped) => ({ ...slot, path: slot.path.slice(0, slot.path.length - dropped) }));

/** Quotes a value in the clear that SOPS would read as another type, such as 0123. */
function unambiguous(text: string, slot: Slot, format: Format): string | undefined {
  const isBare = format === 'yaml' && typeof slot.value === 'string' && text.startsWith(slot.value, slot.start);
  const isDoubtful =
    /^([-+.\d][\w.:+-]*|true|false|null)$/i.test(String(slot.value)) && !/\..*\./.test(String(slot.value));
  return isBare && isDoubtful ? JSON.stringify(slot.value) : undefined;
}
