// Reads .sops.yaml, which says for whom a new file is encrypted.
import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { Problems } from '../../../base/errors/problems.js';
import { readSource } from '../../yaml/source.js';
import { childOf, entriesOf, positionOf, textsIn } from '../../yaml/tree.js';
import { parseYaml } from '../../yaml/yaml.js';
import { fromGoPattern, OPTION_NAMES } from './metadata.js';
import type { MetadataOptions } from './new-metadata.js';
import { invalid } from './tree.js';

export interface CreationRule {
  file: string;
  recipients: string[];
  options: MetadataOptions;
  /** A key of the rule that only sops can follow. */
  unsupported: string | undefined;
}

const FOLLOWED = ['path_regex', 'age', 'key_groups', ...OPTION_NAMES];

export const splitRecipients = (texts: string[]): string[] =>
  [...new Set(texts.join().split(/\s*,\s*/))].map((each) => each.trim()).filter(Boolean);

export const configurationFor = (path: string): string | undefined =>
  process.env.SOPS_CONFIG ? resolve(process.env.SOPS_CONFIG) : nearestConfiguration(dirname(path));

/** The first rule that matches the secrets file, in the nearest .sops.yaml above it. */
export function creationRuleFor(path: string): CreationRule | undefined {
  const file = configurationFor(path);
  if (file === undefined) return undefined;
  const problems = new Problems();
  const rules = childOf(
    parseYaml(readSource(file), problems, (text) => text),
    'creation_rules',
  );
  problems.throwIfAny();
  const [, rule] = entriesOf(rules).find(([, each]) => matches(each, relative(dirname(file), path))) ?? [];
  if (rule === undefined) return undefined;
  const groups = entriesOf(childOf(rule, 'key_groups')).map(([, group]) => group);
  const keys = [rule, ...groups].flatMap(entriesOf).flatMap(([key, value]) => (value === null ? [] : String(key)));
  const options = entriesOf(rule).filter(([key, value]) => OPTION_NAMES.includes(String(key)) && value);
  return {
    file,
    recipients: splitRecipients(textsIn(childOf(groups[0] ?? rule, 'age'))),
    options: Object.fromEntries(options) as MetadataOptions,
    unsupported: groups.length > 1 ? 'key_groups' : keys.find((key) => !FOLLOWED.includes(key)),
  };
}

function matches(rule: unknown, path: string): boolean {
  const pattern = fromGoPattern(textsIn(childOf(rule, 'path_regex')).join(''));
  if (!pattern)
    throw invalid('this path_regex is invalid, or has syntax that only sops knows', positionOf(rule, 'path_regex'));
  return pattern.test(path);
}

function nearestConfiguration(folder: string): string | undefined {
  const file = join(folder, '.sops.yaml');
  if (existsSync(file)) return file;
  return folder === dirname(folder) ? undefined : nearestConfiguration(dirname(folder));
}
