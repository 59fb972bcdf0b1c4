import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, sep } from 'node:path';
import picomatch from 'picomatch';
import { ignoring, messageOf, ProvisioningError, type Position } from '../../../base/errors/error.js';
import { resolvePath } from '../../../base/text/path.js';
import { isOutOfFiles, readIfPresent } from '../files.js';

const MAX_INCLUDE_DEPTH = 16;
/** Options whose value is the rest of the line, not split into words. */
const COMMANDS = new Set(['proxycommand', 'localcommand', 'remotecommand', 'knownhostscommand']);

export interface Option {
  /** In lower case. */
  keyword: string;
  values: string[];
  position?: Position;
}

export interface Block {
  /** The `Host` lines that must all match: its own, and those around each `Include` that led here. */
  conditions: string[][];
  options: Option[];
}

export interface ConfigFile {
  blocks: Block[];
  /** It has something that only `ssh` itself can evaluate, such as `Match`. */
  needsSsh: boolean;
}

export function readConfigFile(path: string): ConfigFile {
  const config: ConfigFile = { blocks: [], needsSsh: false };
  readInto(config, path, [], 0);
  return config;
}

function readInto(config: ConfigFile, file: string, outer: string[][], depth: number): void {
  const startBlock = (conditions: string[][]): Block => {
    const block = { conditions, options: [] };
    config.blocks.push(block);
    return block;
  };
  let block = startBlock(outer);
  for (const [index, text] of (readIfPresent(file) ?? '').split(/\r?\n/).entries()) {
    const option = parseLine({ file, line: index + 1, column: 1, text });
    if (option === undefined) continue;
    const { keyword, values } = option;
    if (keyword === 'host') {
      block = startBlock([...outer, values.map((pattern) => pattern.toLowerCase())]);
    } else if (keyword === 'match') {
      config.needsSsh ||= values.join(' ').toLowerCase() !== 'all';
      block = startBlock(outer);
    } else if (keyword === 'include') {
      if (depth === MAX_INCLUDE_DEPTH) throw invalidOption(option, 'Include goes round in a circle');
      config.needsSsh ||= values.some((value) => /%|\$\{/.test(value));
      try {
        for (const included of values.flatMap(findFiles)) readInto(config, included, block.conditions, depth + 1);
      } catch (error) {
        if (error instanceof ProvisioningError || isOutOfFiles(error)) throw error;
        throw invalidOption(option, `Include cannot be followed: ${messageOf(error)}`);
      }
      block = startBlock(block.conditions);
    } else {
      config.needsSsh ||= keyword === 'canonicalizehostname' && values[0] !== 'no';
      block.options.push(option);
    }
  }
}

function parseLine(position: Position): Option | undefined {
  const [, word, rest = ''] = /^([^\s=#]+)\s*=?\s*(.*)$/.exec(position.text.trim()) ?? [];
  if (word === undefined) return undefined;
  if (rest.includes('\0')) throw invalidOption({ position }, `${word} holds a NUL character`);
  const keyword = word.toLowerCase();
  const values = COMMANDS.has(keyword) ? [rest].filter(Boolean) : splitWords(rest);
  if (values === undefined) throw invalidOption({ position }, `${word} has a quote that is not closed`);
  if (values.length === 0) throw invalidOption({ position }, `${word} has no value`);
  return { keyword, values, position };
}

/** Splits a value into words as OpenSSH does: with both kinds of quote, a few escapes, and `#` for a comment. */
function splitWords(text: string): string[] | undefined {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (character === '#' && word === undefined) break;
    if (quote === undefined && /\s/.test(character)) {
      if (word !== undefined) words.push(word);
      word = undefined;
      continue;
    }
    word ??= '';
    const escapable = quote ? /["'\\]/ : /["'\\ ]/;
    if (character === '\\' && escapable.test(text.charAt(index + 1))) {
      index++;
      word += text.charAt(index);
    } else if (character === quote) quote = undefined;
    else if (quote === undefined && /["']/.test(character)) quote = character;
    else word += character;
  }
  if (quote !== undefined) return undefined;
  return word === undefined ? words : [...words, word];
}

function findFiles(pattern: string): string[] {
  const parts = resolvePath(join(homedir(), '.ssh'), pattern).split(sep);
  let paths: string[] = [sep];
  for (const part of parts)
    paths = paths.flatMap((folder) => namesLike(folder, part).map((name) => join(folder, name)));
  return paths.filter((path) => list(path) === undefined);
}

function namesLike(folder: string, part: string): string[] {
  if (!/[*?[]/.test(part)) return [part];
  const matches = picomatch(part, { nobrace: true, noextglob: true });
  return (list(folder) ?? []).filter((name) => matches(name)).sort();
}

/** Undefined for anything but a folder. */
function list(path: string): string[] | undefined {
  return ignoring(['ENOENT', 'ENOTDIR', 'EACCES'], () => readdirSync(path));
}

export function invalidOption({ position }: Pick<Option, 'position'>, problem: string): ProvisioningError {
  return new ProvisioningError('ssh_config_invalid', `In the SSH configuration, ${problem}`, {
    position,
    hint: 'Correct that line. `man ssh_config` describes the format.',
  });
}
