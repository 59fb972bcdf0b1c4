import { isAlias, isMap, isScalar, isSeq, type Document, type Node, type Scalar } from 'yaml';
import { ProvisioningError } from '../../base/errors/error.js';
import { Refusal, type Problems } from '../../base/errors/problems.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import type { Source } from './source.js';
import { explainSyntax, offsetOf, parseDocuments, pasteMistake, TOO_DEEP } from './syntax.js';
import { entriesOf, isTree, originOf, put, type Origin, type Tree } from './tree.js';
import { referenceHint } from '../references/lookalikes.js';

/** Ansible's mark for a text that is no template. */
const UNSAFE = '!unsafe';

/** Turns a text value into what it stands for, such as a reference. */
type TextReader = (text: string, offset: number, isPlain: boolean) => unknown;

/** The file's one document as plain values with origins. Throws where the syntax is broken. */
export function parseYaml(source: Source, problems: Problems, readText: TextReader): unknown {
  const [document, second] = documentsOf(source);
  if (second) {
    throw new ProvisioningError('invalid_yaml', 'the file holds more than one YAML document', {
      position: source.positionAt(second.range[0]),
      hint: 'Remove this "---", or move the rest to a file of its own.',
    });
  }
  return new Converter(source, problems, readText).convert(document?.contents, 0);
}

/** Each document of a file that may hold several. */
export function parseYamlStream(source: Source, problems: Problems, readText: TextReader): unknown[] {
  return documentsOf(source).map(({ contents }) =>
    new Converter(source, problems, readText, true).convert(contents, 0),
  );
}

function documentsOf(source: Source): Document.Parsed[] {
  const refuse = (message: string, offset = 0): Error =>
    new ProvisioningError('over_limit', message, { position: source.positionAt(offset) });
  const documents = parseDocuments(source.text, { schema: 'failsafe' }, refuse);
  const errors = documents.flatMap((document) => document.errors);
  if (errors.length > 0) throw new Refusal(explainSyntax(errors, source));
  return documents.filter(({ contents }) => contents !== null && !(isScalar(contents) && contents.value === ''));
}

class Converter {
  private readonly anchors = new Map<string, Node>();
  /** The alias that is being expanded, as written. */
  private expanding: Node | undefined;
  private readonly aliasTargets = new Map<Node, Node | undefined>();
  private values = 0;
  private characters = 0;

  constructor(
    private readonly source: Source,
    private readonly problems: Problems,
    private readonly readText: TextReader,
    /** True if the values go to another program unchanged. They may then hold NUL, and a key written twice. */
    private readonly isData = false,
  ) {}

  convert(node: unknown, depth: number): unknown {
    if (!isAlias(node) && !isScalar(node) && !isSeq(node) && !isMap(node)) return null;
    if (depth > LIMITS.yamlDepth) throw this.overLimit(node, TOO_DEEP);
    this.count(node, 1);
    if (isAlias(node)) return this.alias(node, node.source, depth);
    if (node.anchor && !this.expanding) this.anchors.set(node.anchor, node);
    if (isScalar(node)) return this.scalar(node);
    if (isMap(node)) return this.map(node.items, depth);
    const list: unknown[] = [];
    for (const item of node.items) {
      const offset = offsetOf(item) ?? offsetOf(node) ?? 0;
      put(list, list.length, this.convert(item, depth + 1), this.originOf(item, offset));
    }
    return list;
  }

  private originOf(written: unknown, keyOffset: number): Origin {
    const node = isAlias(written) ? this.aliasTargets.get(written) : written;
    const origin: Origin = {
      source: this.source,
      keyOffset,
      valueOffset: offsetOf(written) ?? keyOffset,
      style: undefined,
    };
    if (isScalar(node) && node.type === 'PLAIN' && !node.tag) origin.style = 'plain';
    if (isScalar(node) && (node.tag === UNSAFE || String(node.value).includes('${{'))) origin.style = 'data';
    return origin;
  }

  private alias(node: Node, anchor: string, depth: number): unknown {
    // Remember what the alias meant where it was written, because its anchor can be set again later.
    if (!this.aliasTargets.has(node)) this.aliasTargets.set(node, this.anchors.get(anchor));
    const target = this.aliasTargets.get(node);
    if (!target)
      throw this.error(node, `no anchor &${anchor} comes before this alias`, 'Quote a text that starts with *.');
    const outer = this.expanding;
    this.expanding ??= node;
    const value = this.convert(target, depth + 1);
    this.expanding = outer;
    return value;
  }

  private scalar(node: Scalar): unknown {
    const text = this.textOf(node);
    if (node.tag && node.tag !== UNSAFE && !node.tag.startsWith('tag:yaml.org,2002:')) {
      this.problems.include(this.error(node, `YAML reads ${node.tag} as a tag`, 'Quote a text that starts with !.'));
    }
    const isPlain = node.type === 'PLAIN' && !node.tag?.endsWith(':str');
    if (isPlain) {
      this.refusePasted(node, text);
      if (/^(|~|null|Null|NULL)$/.test(text)) return null;
      if (text === 'true' || text === 'false') return text === 'true';
      // Convert only a number that prints back as it was typed, so 1.30 and 0755 stay text.
      if (String(Number(text)) === text && Number.isFinite(Number(text))) return Number(text);
    }
    if (text.includes('${{')) this.count(node, text.split('${{').length - 1);
    return this.readText(text, offsetOf(node) ?? 0, isPlain);
  }

  private map(pairs: { key: unknown; value: unknown }[], depth: number): Tree {
    const tree: Tree = {};
    const written = new Map<string, number>();
    for (const pair of pairs) {
      if (!isScalar(pair.key)) {
        const meant = referenceHint(this.source.positionAt(offsetOf(pair.key) ?? 0).text ?? '');
        throw this.error(pair.key, 'a key must be plain text', meant ?? 'Quote a text that starts with {{.');
      }
      const key = this.textOf(pair.key);
      if (pair.key.type === 'PLAIN') this.refusePasted(pair.key, key);
      const keyOffset = offsetOf(pair.key) ?? 0;
      const value = this.convert(pair.value, depth + 1);
      const earlier = written.get(key);
      if (key === '<<' && pair.key.type === 'PLAIN') {
        this.mergeInto(tree, value, pair.key);
      } else if (earlier !== undefined && !this.isData) {
        const error = this.error(pair.key, `the key "${key}" is written twice`, 'Keep one of the two.');
        this.problems.include(error.with({ related: [this.source.positionAt(earlier)] }));
      } else if (key === '__proto__') {
        this.problems.include(this.error(pair.key, '__proto__ cannot be a key'));
      } else {
        written.set(key, keyOffset);
        put(tree, key, value, this.originOf(pair.value, keyOffset));
      }
    }
    return tree;
  }

  private mergeInto(tree: Tree, value: unknown, node: Node): void {
    for (const other of Array.isArray(value) ? value : [value]) {
      if (!isTree(other)) throw this.error(node, '<< merges only maps');
      for (const [key, child] of entriesOf(other)) {
        if (!Object.hasOwn(tree, key)) put(tree, key, child, originOf(other, key));
      }
    }
  }

  private count(node: Node, values: number): void {
    this.values += values;
    if (this.values > LIMITS.yamlValues)
      throw this.overLimit(node, `the file expands to over ${LIMITS.yamlValues} values`);
  }

  private textOf(node: Scalar): string {
    const text = String(node.value);
    // Refuse NUL, because no path, command or variable can hold one.
    if (text.includes('\0') && !this.isData)
      throw this.error(node, 'this text holds a NUL character', 'Encode it as base64.');
    this.characters += text.length;
    if (this.characters <= LIMITS.yamlTextBytes) return text;
    throw this.overLimit(node, `the file expands to over ${formatBytes(LIMITS.yamlTextBytes)} of text`);
  }

  /** Refuses a pasted no-break space, which would join a key to its value, or become part of the key. */
  private refusePasted(node: Scalar, text: string): void {
    const mistake = text.includes('\u00a0') && pasteMistake(text);
    if (mistake) throw this.error(node, ...mistake);
  }

  private overLimit(node: Node, message: string): ProvisioningError {
    return this.error(this.expanding ?? node, message).with({ code: 'over_limit' });
  }

  private error(node: unknown, message: string, hint?: string): ProvisioningError {
    return new ProvisioningError('invalid_yaml', message, {
      position: this.source.positionAt(offsetOf(node) ?? 0),
      hint,
    });
  }
}
