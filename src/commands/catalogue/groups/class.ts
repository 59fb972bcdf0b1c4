import { CHANGE, SELECT, type CommandSpec } from '../spec.js';

export const classCommands: CommandSpec[] = [
  {
    usage: 'class list',
    touches: 'nothing',
    summary: 'List the classes of the library, and the topologies that use them',
    examples: ['class list'],
  },
  {
    usage: 'class show <name>',
    completes: 'class',
    touches: 'nothing',
    summary: "Show a class's pools and variables",
    examples: ['class show quick-start', 'class show quick-start --provider hetzner'],
  },
  {
    usage: 'topology scale <topology>',
    touches: 'everything',
    editsSettings: true,
    summary: "Change a pool's replicas in the settings, and apply",
    examples: ['topology scale blue --pool md-0 --replicas 3'],
    flags: ['pool', 'replicas', ...CHANGE.filter((flag) => !SELECT.includes(flag)), 'skipEvict', 'deleteVolumes'],
  },
];
