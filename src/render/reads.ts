// What a template may read, as far as its text tells. That decides what its install waits for.
import { oncePerObject } from '../base/memo.js';
import type { PackageFile } from '../config/library/file.js';
import type { Install } from '../config/settings/infra.js';
import { variablesOf } from '../config/settings/variables.js';
import type { Source } from '../config/yaml/source.js';
import { entriesOf, textsIn } from '../config/yaml/tree.js';
import { HAS_TAGS } from '../templates/ansible/variables.js';
import type { Tag } from '../templates/syntax/lexer.js';
import { isBuiltInHelper } from './folders.js';
import { tagsOf, TemplateFiles } from './template-files.js';

export class Reads {
  readonly listsServers: boolean;
  readonly listsMembers: boolean;
  readonly needsFacts: boolean;
  /** Whether it reads variables by a name that is computed, or all of them. */
  readonly readsAllVars: boolean;
  /** Whether its result may differ between two servers that have the same variables. */
  readonly readsServer: boolean;
  /** False for a template that only names values. */
  readonly mayRunLong: boolean;

  constructor(
    /** Its own, and those of the templates that it may load. */
    readonly tags: Tag[],
    /** The text of those tags, and of the Ansible variables that they expand. */
    readonly code: string,
    readonly isAnsible: boolean,
  ) {
    // In Ansible's dialect, this tool's names are below `provisioning`, which may also be read as a whole.
    const mentions = (pattern: string): boolean =>
      new RegExp(isAnsible ? `\\bprovisioning\\b(\\.${pattern}|[^.])` : `(?<![\\w.])${pattern}`).test(code);
    this.listsServers = mentions('servers\\b') || (isAnsible && /(?<![\w.])(groups|hostvars)\b/.test(code));
    this.listsMembers = mentions('cluster\\b(?!\\.(name|role|profile)\\b)');
    this.needsFacts = /\bfacts\b/.test(code) || (isAnsible && /\bansible_(?!managed\b)/.test(code));
    this.readsAllVars = /\bvars\b(?!\.)/.test(code);
    this.readsServer = isAnsible || /\bserver\b/.test(code);
    this.mayRunLong = isAnsible || /[*|(~+]|\{%/.test(code);
  }
}

const textOf = ({ type, tokens, end }: Tag, { text }: Source): string =>
  `${type === 'print' ? '{{' : '{%'} ${text.slice(tokens[0]?.start ?? end, end)}${type === 'print' ? '}}' : '%}'}`;

const readsOfAll = oncePerObject((sources: Source[]): Reads => {
  const code = sources.flatMap((source) => tagsOf(source).map((tag) => textOf(tag, source)));
  return new Reads(sources.flatMap(tagsOf), code.join('\n'), false);
});

/** By name, the texts of the variables that are templates themselves. */
const templatedVariables = oncePerObject((install: Install): [string, string][] =>
  entriesOf(variablesOf(install)).flatMap(([name, value]): [string, string][] => {
    const texts = textsIn(value).filter((text) => HAS_TAGS.test(text));
    return texts.length > 0 ? [[String(name), texts.join('\n')]] : [];
  }),
);

export const usesAnsible = (install: Install): boolean => install.package?.manifest.templates === 'ansible';

/** `files` is the folder that holds the template. */
export function readsOf(install: Install, files: PackageFile[], template: Source, isAnsible: boolean): Reads {
  const own = readsOfAll(TemplateFiles.of(files).reachedFrom(template));
  if (!isAnsible) return own;
  const waiting = new Map(templatedVariables(install));
  const texts = [own.code];
  let loadsAny = false;
  for (const text of texts) {
    if (text !== own.code && text.includes('lookup') && !loadsAny) {
      loadsAny = true;
      texts.push(readsOfAll(TemplateFiles.of(files).all()).code);
    }
    for (const [name, value] of waiting) {
      if (!text.includes(name) && !/\bvars\b/.test(text)) continue;
      waiting.delete(name);
      texts.push(value);
    }
  }
  return new Reads(own.tags, texts.join('\n'), true);
}

/** Of each template in a folder. */
export const readsIn = (install: Install, files: PackageFile[]): Reads[] =>
  files.flatMap((file) =>
    file.template ? readsOf(install, files, file.template, usesAnsible(install) && !isBuiltInHelper(file)) : [],
  );
