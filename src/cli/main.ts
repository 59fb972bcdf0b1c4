import { CommanderError } from 'commander';
import { buildProgram } from '../commands/catalogue/program.js';
import { watchOutput } from './watch-output.js';

watchOutput();
void main(process.argv.slice(2));

// The engine is a bundle of its own, so that `--help` does not wait for it. See bin/provisioning.js.
async function main(args: string[]): Promise<void> {
  const [first, ...rest] = args;
  // The completion scripts pass on a line that is only half typed, so it is not parsed.
  if (first === '__complete') return (await import('./engine.js')).printCompletions(rest);

  const program = buildProgram((request) => {
    void import('./engine.js').then(({ execute }) => execute(request));
  });
  const isHelpCommand = first === 'help' && !rest.includes('--');
  try {
    program.parse(isHelpCommand ? [...rest, '--help'] : args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) (await import('./engine.js')).refuseUsage(error, program.args);
  }
}
