import { COMMANDS } from '../commands/catalogue/catalogue.js';
import { FLAGS } from '../commands/catalogue/flags.js';
import { BATCH, nameOf, type CommandSpec } from '../commands/catalogue/spec.js';
import type { Problems } from '../base/errors/problems.js';
import { positionOf } from '../config/yaml/tree.js';
import { list } from '../base/text/words.js';
import type { NestedCommand } from './command.js';
import type { Work } from './workflow.js';

const goesInBatches = ({ flags, touches }: CommandSpec): boolean =>
  touches !== 'nothing' && (flags ?? []).includes('batch');

/** Notes batches that the command of a `run` cannot go in. */
export function checkBatches(work: Work, { name, spec, given }: NestedCommand, problems: Problems): void {
  const key = (['batch', 'max_failures'] as const).find((each) => work.settings[each] !== undefined);
  const flag = BATCH.find((each) => given.has(each));
  const spelling = flag && FLAGS[flag].usage.replace(/ .*/, '');
  const position = key ? positionOf(work.settings, key, 'key') : work.position;
  if (key && !goesInBatches(spec)) {
    const fit = COMMANDS.filter(goesInBatches).map(nameOf);
    problems.add('invalid_value', `"${key}" does not go with ${name}, which cannot be split by server`, {
      position,
      hint: `It goes with a script, and with ${list(fit, fit.length)}.`,
    });
  } else if (key && spelling) {
    problems.add('invalid_value', `"${key}" and ${spelling} cannot both be given`, {
      position,
      hint: 'Use the keys alone.',
    });
  } else if (spelling && !given.has('batch')) {
    problems.add('invalid_command', `${spelling} needs --batch`, { position });
  }
}
