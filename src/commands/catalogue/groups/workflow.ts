import type { CommandSpec } from '../spec.js';

const NESTED = 'Write "workflow: NAME" to call another workflow.';

export const workflowCommands: CommandSpec[] = [
  {
    usage: 'workflow run <name>',
    completes: 'workflow',
    touches: 'everything',
    notInWorkflows: NESTED,
    summary: 'Run a workflow from its start',
    examples: ['workflow run release --input tag=v2', 'workflow run release --check'],
    flags: ['input', 'check', 'iptype', 'parallel', 'lockTimeout'],
  },
  {
    usage: 'workflow resume [name-or-run]',
    completes: 'workflow',
    touches: 'everything',
    notInWorkflows: NESTED,
    summary: 'Go on with a run, without repeating what has finished',
    examples: ['workflow resume', 'workflow resume release'],
    flags: ['input', 'iptype', 'parallel', 'lockTimeout'],
  },
  {
    usage: 'workflow list',
    touches: 'nothing',
    summary: 'List the workflows, each with its last run',
    examples: ['workflow list'],
  },
  {
    usage: 'workflow status [name-or-run]',
    completes: 'workflow',
    touches: 'nothing',
    summary: 'Show how far a run has come',
    examples: ['workflow status release'],
  },
];
