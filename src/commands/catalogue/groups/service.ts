import { BATCH, CHANGE, REACH, type CommandSpec } from '../spec.js';

export const serviceCommands: CommandSpec[] = [
  ...(['list', 'status'] as const).map((command): CommandSpec => ({
    usage: `service ${command} [names...]`,
    completes: 'service',
    touches: 'nothing',
    summary: {
      list: 'Show what runs where, on which port, and whether it is healthy',
      status: 'As list, and exit with 1 unless all are healthy',
    }[command],
    examples: [`service ${command}`, `service ${command} etcd --json`],
    flags: REACH,
  })),
  ...(['start', 'stop', 'restart'] as const).map((verb): CommandSpec => ({
    usage: `service ${verb} [names...]`,
    completes: 'service',
    touches: 'selected',
    summary: {
      start: 'Start services, in dependency order',
      stop: 'Stop services, in reverse dependency order',
      restart: 'Restart services, within what their clusters can spare',
    }[verb],
    examples: [`service ${verb} etcd`, `service ${verb} nginx --server web-1`],
    flags: [...CHANGE, 'all', ...(verb === 'stop' ? [] : BATCH)],
  })),
  {
    usage: 'service logs [names...]',
    completes: 'service',
    touches: 'nothing',
    summary: 'Print the journals of several servers, merged by time',
    examples: ['service logs etcd -f', 'service logs nginx --lines 200'],
    flags: [...REACH, 'follow', 'lines'],
  },
];
