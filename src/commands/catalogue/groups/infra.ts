import { BATCH, INSTALL, REACH, REMOVE, SELECT, USE_LOCAL, type CommandSpec } from '../spec.js';

export const SHELLS = ['bash', 'zsh', 'fish'];

export const infraCommands: CommandSpec[] = [
  {
    usage: 'init [dir]',
    touches: 'nothing',
    notInWorkflows: USE_LOCAL,
    summary: 'Write a small infra that works at once',
    examples: ['init shop', 'init shop --class quick-start --provider cloudscale'],
    flags: ['class'],
  },
  {
    usage: 'validate',
    touches: 'nothing',
    summary: 'Check the settings, packages and templates, with no network',
    examples: ['validate', 'validate --infra staging --json'],
    flags: [...SELECT, 'mode', 'check'],
  },
  {
    usage: 'plan',
    touches: 'nothing',
    summary: 'Show what apply would change, and why',
    examples: ['plan --diff', 'plan --exit-code'],
    flags: [...INSTALL, 'prune', 'deleteVolumes', 'diff', 'exitCode', ...BATCH],
  },
  {
    usage: 'apply',
    touches: 'everything',
    summary: 'Create the servers and install everything',
    examples: ['apply', 'apply --prune --yes', 'apply --expect-plan 5f0c2a…'],
    flags: [...INSTALL, 'prune', 'deleteVolumes', 'expectPlan', ...BATCH],
  },
  {
    usage: 'destroy',
    touches: 'everything',
    summary: 'Uninstall everything, and delete the servers that the infra owns',
    examples: ['destroy', 'destroy --yes --delete-volumes'],
    flags: [...REMOVE, 'deleteVolumes', 'all'],
  },
  {
    usage: 'graph [workflow]',
    touches: 'nothing',
    summary: 'Draw the steps of apply, or of a workflow, and what each waits for',
    examples: ['graph', 'graph release', 'graph --format dot | dot -Tsvg >graph.svg'],
    flags: [...SELECT, 'mode', 'check', 'format'],
    formats: ['text', 'mermaid', 'dot'],
  },
  {
    usage: 'output [path...]',
    touches: 'nothing',
    summary: 'Print addresses and outputs: one raw value, or all of them',
    examples: ['output clusters.store.outputs.endpoints', 'output servers.db-1.private_ip', 'output --json'],
    flags: [...REACH, 'showSecrets'],
  },
  {
    usage: 'logs [names...]',
    completes: 'install',
    touches: 'nothing',
    notInWorkflows: USE_LOCAL,
    summary: 'Print what the scripts printed, from this machine or from the servers',
    examples: ['logs', 'logs postgres --server db-1 --remote'],
    flags: [...REACH, 'remote', 'run'],
  },
  {
    usage: 'versions [names...]',
    completes: 'install',
    touches: 'nothing',
    summary: 'Compare the installed versions with the wanted ones',
    examples: ['versions', 'versions etcd --exit-code'],
    flags: [...REACH, 'exitCode'],
  },
  {
    usage: 'completion [shell]',
    touches: 'nothing',
    notInWorkflows: USE_LOCAL,
    summary: 'Print the completion script for bash, zsh or fish',
    examples: ['completion bash >>~/.bashrc', 'completion fish >~/.config/fish/completions/provisioning.fish'],
  },
];
