import { COMMANDS } from '../command-line/catalogue.js';
import { FLAGS } from '../command-line/flags.js';
import { BATCH, nameOf } from '../command-line/spec.js';
import type { Problems } from '../errors/problems.js';
import { positionOf } from '../load/tree.js';
import { list } from '../text/words.js';
import type { Command } from './command.js';
import type { Work } from './workflow.js';

/** Notes batches that the command of a `run` cannot go in. */
export function checkBatches(work: Work, { name, spec, given }: Command, problems: Problems): void {
  const key = (['batch', 'max_failures'] as const).find((each) => work.settings[each] !== undefined);
  const flag = BATCH.find((each) => given.has(each));
  const spelling = flag && FLAGS[flag].usage.replace(/ .*/, '');
  const position = key ? positionOf(work.settings, key, 'key') : work.position;
  if (key && !spec.flags?.includes('batch')) {
    const fit = COMMANDS.filter((each) => each.flags?.includes('batch')).map(nameOf);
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
