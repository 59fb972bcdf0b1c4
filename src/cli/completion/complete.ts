import { COMMANDS, SHELLS } from '../../commands/catalogue/catalogue.js';
import { flagSpec, MODES, spellingsOf, valueFlagOf, type FlagName } from '../../commands/catalogue/flags.js';
import { EVERYWHERE, nameOf, type CommandSpec } from '../../commands/catalogue/spec.js';
import { isNameKind, namesOf } from './names.js';

/** Asks the shell to complete a path. No name can look like it. */
const PATHS = '<path>';
/** What may be put on a command line as it is. */
const PLAIN_WORD = /^[\w.:=@/+-]+$/;

/** What stands on the line so far. */
interface Line {
  spec?: CommandSpec;
  /** The words that are no flags, where they do not make a whole command yet. */
  path: string[];
  args: string[];
  infra?: string;
  /** A flag that still lacks its value. */
  open?: FlagName;
}

/** What the last of `words`, which follow the program's name, may become. */
export async function complete(words: string[]): Promise<string[]> {
  const last = words.at(-1) ?? '';
  const earlier = words.slice(0, -1);
  if (earlier.includes('--')) return [];
  const [, flag, value = last] = /^(--[\w-]+)=(.*)$/.exec(last) ?? [];
  const found = await candidates(readLine(flag ? [...earlier, flag] : earlier), value);
  if (found[0] === PATHS) return found;
  const fitting = [...new Set(found)].filter((word) => word.startsWith(value) && PLAIN_WORD.test(word));
  return fitting.map((word) => (flag ? `${flag}=${word}` : word));
}

function readLine(words: string[]): Line {
  const line: Line = { path: [], args: [] };
  for (const word of words) {
    if (line.open) {
      if (line.open === 'infra') line.infra = word;
      line.open = undefined;
    } else if (word.startsWith('-')) {
      const [spelling = '', value] = word.split(/=(.*)/s);
      if (value === undefined) line.open = valueFlagOf(spelling);
      else if (valueFlagOf(spelling) === 'infra') line.infra = value;
    } else if (line.spec) {
      line.args.push(word);
    } else if (word !== 'help') {
      line.path.push(word);
      const typed = line.path.join(' ');
      line.spec = COMMANDS.find((spec) =>
        [nameOf(spec), nameOf(spec).replace(/\S+$/, spec.alias ?? '$&')].includes(typed),
      );
    }
  }
  return line;
}

function candidates(line: Line, start: string): Promise<string[]> | string[] {
  const { spec, path, open } = line;
  if (open) return valuesOf(open, line);
  if (start.startsWith('-'))
    return [...(spec?.flags ?? []), ...EVERYWHERE]
      .flatMap((name) => spellingsOf(name).slice(-1))
      .concat('--help', path.length === 0 ? '--version' : []);
  if (spec) return argumentsOf(spec, line);
  const names = COMMANDS.map((each) => nameOf(each).split(' '));
  return names.flatMap((name) => (path.every((word, at) => name[at] === word) && name[path.length]) || []);
}

function valuesOf(name: FlagName, line: Line): Promise<string[]> | string[] {
  const { usage, choices = [] } = flagSpec(name);
  if (isNameKind(name)) return namesOf(name, line);
  if (name === 'bootstrap') return namesOf('server', line);
  if (name === 'mode') return MODES;
  if (name === 'format') return line.spec?.formats ?? [];
  return /<(dir|file|path)>/.test(usage) ? [PATHS] : [...choices];
}

function argumentsOf(spec: CommandSpec, line: Line): Promise<string[]> | string[] {
  const slots = [...spec.usage.matchAll(/[[<]([\w-]+?)s?(\.\.\.)?[\]>]/g)];
  const [, slot = ''] = slots[line.args.length] ?? slots.find(([, , repeats]) => repeats) ?? [];
  if (slot === 'dir') return [PATHS];
  if (slot === 'shell') return SHELLS;
  if (slot === 'host') return namesOf('server', line);
  const [group] = spec.usage.split(' ');
  const kind = slot.startsWith('name') ? (spec.completes ?? group) : slot;
  return kind && isNameKind(kind) ? namesOf(kind, line) : [];
}
