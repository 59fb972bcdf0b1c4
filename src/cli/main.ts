import { CommanderError } from 'commander';
import { buildProgram } from '../command-line/program.js';
import { watchOutput } from './watch-output.js';

/** The build makes it a script of its own, so that help needs none of it. */
const engine = (): Promise<typeof import('./engine.js')> => import('./engine.js');

watchOutput();

const [first, ...words] = process.argv.slice(2);
const program = buildProgram((request) => void engine().then(({ execute }) => execute(request)));
try {
  // The completion scripts pass on a line that is only half typed.
  if (first === '__complete') void engine().then(({ printCompletions }) => printCompletions(words));
  else
    program.parse(first === 'help' && !words.includes('--') ? [...words, '--help'] : process.argv.slice(2), {
      from: 'user',
    });
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  if (error.exitCode !== 0) void engine().then(({ refuseUsage }) => refuseUsage(error));
}
