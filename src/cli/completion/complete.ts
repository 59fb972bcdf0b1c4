import { COMMANDS, SHELLS } from '../../commands/catalogue/catalogue.js';
import { FLAGS, flagSpec, MODES, type FlagName } from '../../commands/catalogue/flags.js';
import { EVERYWHERE, nameOf, type CommandSpec, type NameKind } from '../../commands/catalogue/spec.js';
import { namesOf, type Typed } from './names.js';

/** Asks the shell to complete a path. No name can look like it. */
const PATHS = '<path>';
/** What may be put on a command line as it is. */
const PLAIN_WORD = /^[\w.:=@/+-]+$/;

const NAMES_OF_FLAG: Partial<Record<FlagName, NameKind>> = {
  server: 'server',
  bootstrap: 'server',
  label: 'label',
  provider: 'provider',
  class: 'class',
  pool: 'pool',
};

interface Line extends Typed {
  spec: CommandSpec | undefined;
  /** The words that are no flags, where they do not make a whole command yet. */
  path: string[];
  /** A flag that still lacks its value. */
  open: FlagName | undefined;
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

const spellingsOf = (name: FlagName): string[] => flagSpec(name).usage.replace(/ <.*/, '').split(', ');

function readLine(words: string[]): Line {
  const line: Line = { spec: undefined, path: [], args: [], values: {}, open: undefined };
  for (const word of words) {
    if (line.open) {
      line.values[line.open] = word;
      line.open = undefined;
    } else if (word.startsWith('-')) {
      const [spelling = '', value] = word.split(/=(.*)/s);
      const name = (Object.keys(FLAGS) as FlagName[]).find((each) => spellingsOf(each).includes(spelling));
      if (name && value !== undefined) line.values[name] = value;
      else if (name && flagSpec(name).usage.includes('<')) line.open = name;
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
  const kind = NAMES_OF_FLAG[name];
  if (kind) return namesOf(kind, line);
  if (name === 'mode') return MODES;
  if (name === 'format') return line.spec?.formats ?? [];
  return /<(dir|file|path)>/.test(usage) ? [PATHS] : [...choices];
}

function argumentsOf(spec: CommandSpec, line: Line): Promise<string[]> | string[] {
  const slots = [...spec.usage.matchAll(/[[<]([\w-]+?)s?(\.\.\.)?[\]>]/g)];
  const [, slot] = slots[line.args.length] ?? slots.find(([, , repeats]) => repeats) ?? [];
  if (slot === 'dir') return [PATHS];
  if (slot === 'shell') return SHELLS;
  if (slot === 'host') return namesOf('server', line);
  if (slot === 'workflow' || slot === 'topology' || slot === 'action') return namesOf(slot, line);
  return slot?.startsWith('name') && spec.completes ? namesOf(spec.completes, line) : [];
}
