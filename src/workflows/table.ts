// Every command. The ones that involve workflows or call other commands are added here.
import type { Call } from '../commands/call.js';
import type { Result } from '../commands/result.js';
import { BASIC_COMMANDS, type CommandTable } from '../commands/table.js';

export const ALL_COMMANDS: CommandTable = {
  ...BASIC_COMMANDS,
  async validate(call) {
    const { validate, hasFolder } = await import('../commands/validate.js');
    return validate(call, async (context, problems) => {
      if (!hasFolder(context.infra, 'workflows')) return [];
      return (await import('./load.js')).checkWorkflows(context, problems);
    });
  },
  async graph(call) {
    const { graph } = await (call.args.length > 0 ? import('./commands.js') : import('../commands/infra.js'));
    return graph(call);
  },
  'taskserv test': async (call) => (await import('../commands/package-test/test.js')).test(call, 'taskserv', dispatch),
  'cluster test': async (call) => (await import('../commands/package-test/test.js')).test(call, 'cluster', dispatch),
  'workflow run': async (call) => (await import('./commands.js')).run(call, dispatch),
  'workflow resume': async (call) => (await import('./commands.js')).resume(call, dispatch),
  'workflow list': async (call) => (await import('./commands.js')).list(call),
  'workflow status': async (call) => (await import('./commands.js')).status(call),
};

export async function dispatch(call: Call): Promise<Result> {
  const command = ALL_COMMANDS[call.request.name];
  if (!command) throw new Error(`"${call.request.name}" is in the catalogue, but not in the table`);
  return command(call);
}
