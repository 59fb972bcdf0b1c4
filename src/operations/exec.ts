import { ProvisioningError } from '../errors/error.js';
import type { Step, StepContext } from '../graph/step.js';
import { connectionLost } from '../runner/channel.js';
import type { Server } from '../settings/infra.js';
import type { Channel } from '../ssh/types.js';
import type { Run } from '../steps/run.js';
import { IN_MAINTENANCE } from '../steps/trivial.js';

/** Makes the step of each server, which runs `command` as `ssh` would: in the login shell, with no input. */
export function execStep(run: Run, command: string, statuses: Map<Server, number>): (server: Server) => Step {
  return (server) => ({
    id: `exec/${server.hostname}`,
    info: { kind: 'exec', name: 'exec', server: server.hostname },
    run: async (context) => {
      if (server.maintenance) return IN_MAINTENANCE;
      if (run.phase === 'check') return { action: 'update', status: 'planned' };
      context.intend('update');
      await context.hold([run.serverLimit.claim(server.hostname)]);
      const status = await run.hosts.withConnection(server, async (connection) =>
        relay(await connection.exec(command), context),
      );
      context.signal.throwIfAborted();
      if (status === undefined) throw connectionLost();
      statuses.set(server, status);
      if (status !== 0) throw new ProvisioningError('command_failed', `the command exited with ${status}`);
      return { action: 'update', status: 'changed' };
    },
  });
}

function relay(channel: Channel, context: StepContext): Promise<number | undefined> {
  context.progress('running');
  channel.stdin.end();
  for (const stream of [channel.stdout, channel.stderr]) stream.on('data', (bytes: Buffer) => context.output(bytes));
  return channel.exitStatus;
}
