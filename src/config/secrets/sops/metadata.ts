import { childrenOf, isLeaf, subtree, type SopsTree } from './tree.js';
import { unlessThrows } from '../../../base/errors/error.js';

const DEFAULT_UNENCRYPTED_SUFFIX = '_unencrypted';
/** Matches age's own recipients, and not those of SSH keys or plugins. */
const NATIVE_RECIPIENT = /^age1(pq1)?[^1]+$/;

export const OPTION_NAMES = [
  'encrypted_regex',
  'encrypted_suffix',
  'mac_only_encrypted',
  'unencrypted_regex',
  'unencrypted_suffix',
];

export interface AgeEntry {
  recipient: string;
  /** The data key, as an armored age file. */
  enc: string;
}

/** Whether the value under these map keys must be encrypted. */
type Rule = (keys: string[]) => boolean;

export interface Metadata {
  mac: string;
  lastModified: string;
  macOnlyEncrypted: boolean;
  /** The age keys. Any one of them decrypts the file, without the sops program. */
  age: AgeEntry[];
  /** The kinds of key that only the sops program can use. */
  otherKeys: string[];
  /** Undefined if the file's rule is not supported. What looks encrypted then counts as such, which the MAC checks. */
  rule: Rule | undefined;
  /** What the rule was read from. */
  options: Record<string, string | boolean>;
}

export function readMetadata(tree: SopsTree | undefined): Metadata | undefined {
  const mac = textAt(tree, 'mac');
  if (!mac) return undefined;
  return {
    mac,
    lastModified: textAt(tree, 'lastmodified'),
    macOnlyEncrypted: textAt(tree, 'mac_only_encrypted') === 'true',
    rule: readRule(tree),
    options: Object.fromEntries(
      OPTION_NAMES.filter((name) => !['', 'false'].includes(textAt(tree, name))).map((name) => [
        name,
        name === 'mac_only_encrypted' || textAt(tree, name),
      ]),
    ),
    ...readKeys(tree),
  };
}

function readKeys(tree: SopsTree | undefined): Pick<Metadata, 'age' | 'otherKeys'> {
  const groups = childrenOf(subtree(tree, ['key_groups'])).map(([, group]) => group);
  if (groups.length > 1) return { age: [], otherKeys: ['key groups'] };

  const age: AgeEntry[] = [];
  const otherKeys = new Set<string>();
  for (const [kind, entries] of childrenOf(groups[0] ?? tree)) {
    for (const [, entry] of childrenOf(entries)) {
      const recipient = textAt(entry, 'recipient');
      const enc = textAt(entry, 'enc');
      if (kind === 'age' && NATIVE_RECIPIENT.test(recipient)) age.push({ recipient, enc });
      else otherKeys.add(kind === 'age' ? 'age with an SSH key or a plugin' : String(kind));
    }
  }
  return { age, otherKeys: [...otherKeys] };
}

function readRule(tree: SopsTree | undefined): Rule | undefined {
  if (textAt(tree, 'encrypted_comment_regex') || textAt(tree, 'unencrypted_comment_regex')) return undefined;
  for (const prefix of ['encrypted', 'unencrypted']) {
    const encrypts = prefix === 'encrypted';
    const suffix = textAt(tree, `${prefix}_suffix`);
    if (suffix) return (keys) => keys.some((key) => key.endsWith(suffix)) === encrypts;
    const source = textAt(tree, `${prefix}_regex`);
    if (!source) continue;
    const pattern = fromGoPattern(source);
    return pattern && ((keys) => keys.some((key) => pattern.test(key)) === encrypts);
  }
  return (keys) => !keys.some((key) => key.endsWith(DEFAULT_UNENCRYPTED_SUFFIX));
}

/** Compiles a Go pattern, or returns undefined. With the `u` flag, syntax that only Go has is refused, not misread. */
export function fromGoPattern(source: string): RegExp | undefined {
  return unlessThrows(() =>
    source.startsWith('(?i)') ? new RegExp(source.slice('(?i)'.length), 'iu') : new RegExp(source, 'u'),
  );
}

function textAt(tree: SopsTree | undefined, key: string): string {
  const found = subtree(tree, [key]);
  return found && isLeaf(found) ? String(found.stored ?? '') : '';
}
