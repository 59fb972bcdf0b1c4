// How the templates of one folder name each other.
import { posix } from 'node:path';
import { readFileSync } from 'node:fs';
import { unlessThrows } from '../base/errors/error.js';
import { LIMITS } from '../base/limits.js';
import { oncePerObject } from '../base/memo.js';
import { decodeText } from '../base/text/decode.js';
import type { PackageFile } from '../config/library/file.js';
import { Source } from '../config/yaml/source.js';
import { tokenize, type Tag } from '../templates/syntax/lexer.js';
import { optionsOf, readHeader } from '../templates/syntax/options.js';

const LOADING = ['include', 'import', 'from', 'extends'];

/** A template's tags. One that cannot be read has none, and rendering it says why. */
export const tagsOf = oncePerObject((source: Source): Tag[] => {
  const pieces = unlessThrows(() => {
    const { options, start } = readHeader(source, optionsOf('default'));
    return tokenize(source, options, start);
  });
  return (pieces ?? []).filter((piece) => piece.type !== 'text');
});

export class TemplateFiles {
  static readonly of = oncePerObject((files: PackageFile[]) => new TemplateFiles(files));
  /** By the path that it has in the package, so with .j2. */
  private readonly byPath = new Map<string, PackageFile>();
  private readonly paths = new Map<Source, string>();
  private parts: Set<Source> | undefined;
  private sources: Source[] | undefined;

  private constructor(private readonly files: PackageFile[]) {
    for (const file of files) this.byPath.set(file.template ? `${file.path}.j2` : file.path, file);
    for (const { template, path } of files) if (template) this.paths.set(template, path);
  }

  /** Looks beside `from`, and then from the top of the folder. */
  find(name: string, from: Source): Source | undefined {
    const beside = posix.join(posix.dirname(this.paths.get(from) ?? ''), name);
    const file = this.byPath.get(beside) ?? this.byPath.get(posix.normalize(name));
    const source = file && sourceOf(file);
    if (source) this.paths.set(source, file.path);
    return source;
  }

  /** The template, and all that it may load. */
  readonly reachedFrom = oncePerObject((first: Source): Source[] => {
    const reached = new Set([first]);
    for (const source of reached) {
      const { named, isComputed } = this.loadedBy(source);
      for (const other of isComputed ? this.all() : named) reached.add(other);
    }
    return [...reached];
  });

  /** All that a computed name may stand for. Large files are left out, since they are data. */
  readonly all = (): Source[] =>
    (this.sources ??= this.files.flatMap((file) =>
      file.template || Buffer.isBuffer(file.content) ? (sourceOf(file) ?? []) : [],
    ));

  /** True for a template that another names, or whose name starts with _. It may need names that only that one sets. */
  isPart(source: Source): boolean {
    this.parts ??= new Set(this.files.flatMap(({ template }) => (template ? this.loadedBy(template).named : [])));
    return this.parts.has(source) || posix.basename(source.file).startsWith('_');
  }

  private loadedBy(source: Source): { named: Source[]; isComputed: boolean } {
    const loads = { named: [] as Source[], isComputed: false };
    for (const { type, tokens } of tagsOf(source)) {
      const texts = tokens.map(({ text }) => text);
      const isLoading = type === 'statement' && LOADING.includes(texts[0] ?? '');
      if (!isLoading && !texts.includes('lookup')) continue;
      const strings = texts.filter((text) => /^["']/.test(text));
      loads.named.push(...strings.flatMap((text) => this.find(text.slice(1, -1), source) ?? []));
      if (!isLoading || texts[1] !== strings[0] || /^\W/.test(texts[2] ?? '')) loads.isComputed = true;
    }
    return loads;
  }
}

/** Any text file can be included, also one that does not end in .j2. */
const sourceOf = oncePerObject(({ template, content, path, size }: PackageFile): Source | undefined => {
  if (template || size > LIMITS.templateBytes) return template;
  const text = decodeText(Buffer.isBuffer(content) ? content : readFileSync(content.file));
  return text === undefined ? undefined : new Source(path, text);
});
