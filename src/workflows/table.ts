// Every command. The ones that involve workflows are added here, since workflows call the others.
import type { Request } from '../commands/catalogue/program.js';
import type { Command } from '../commands/call.js';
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
  'workflow run': async (call) => (await import('./commands.js')).run(call, commandOf),
  'workflow resume': async (call) => (await import('./commands.js')).resume(call, commandOf),
  'workflow list': async (call) => (await import('./commands.js')).list(call),
  'workflow status': async (call) => (await import('./commands.js')).status(call),
};

export function commandOf({ name }: Request): Command {
  const command = ALL_COMMANDS[name];
  if (!command) throw new Error(`"${name}" is in the catalogue, but not in the table`);
  return command;
}
