import type { CommandSpec } from '../spec.js';

export const workflowCommands: CommandSpec[] = [
  {
    usage: 'workflow run <name>',
    summary: 'Run a workflow from its start',
    examples: ['workflow run release --input tag=v2', 'workflow run release --check'],
    flags: ['input', 'check', 'iptype', 'parallel', 'lockTimeout'],
  },
  {
    usage: 'workflow resume [name-or-run]',
    summary: 'Go on with a run, without repeating what has finished',
    examples: ['workflow resume', 'workflow resume release'],
    flags: ['input', 'iptype', 'parallel', 'lockTimeout'],
  },
  {
    usage: 'workflow list',
    summary: 'List the workflows, each with its last run',
    examples: ['workflow list'],
  },
  {
    usage: 'workflow status [name-or-run]',
    summary: 'Show how far a run has come',
    examples: ['workflow status release'],
  },
];
