import { BATCH, INSTALL, REACH, REMOVE, SELECT, NEEDS_TERMINAL, USE_LOCAL, type CommandSpec } from '../spec.js';

const sharedCommands = (kind: 'taskserv' | 'cluster', example: string): CommandSpec[] => [
  {
    usage: `${kind} install [names...]`,
    completes: kind,
    names: kind,
    touches: 'listed',
    alias: 'create',
    summary: `Install ${kind}s, with what they require, on servers that exist`,
    examples: [`${kind} install --mode library-server`, `${kind} install ${example} --server 'db-*' --force`],
    flags: [...INSTALL, ...BATCH],
  },
  {
    usage: `${kind} uninstall [names...]`,
    completes: kind,
    touches: 'everything',
    summary: `Run uninstall.sh and remove the record`,
    examples: [`${kind} uninstall ${example} --server db-3`],
    flags: [...REMOVE, 'all'],
  },
  {
    usage: `${kind} list`,
    touches: 'nothing',
    summary: `List the ${kind}s of the library, and where the settings use them`,
    examples: [`${kind} list --json`],
    flags: SELECT,
  },
  {
    usage: `${kind} show <name>`,
    completes: `library ${kind}`,
    touches: 'nothing',
    summary: "Show a package's variables, profiles and outputs",
    examples: [`${kind} show ${example}`],
  },
  {
    usage: `${kind} new <name>`,
    touches: 'nothing',
    notInWorkflows: USE_LOCAL,
    summary: "Start a package in the infra's library",
    examples: [`${kind} new shop`],
  },
  {
    usage: `${kind} shell <name> [command...]`,
    completes: kind,
    touches: 'selected',
    notInWorkflows: NEEDS_TERMINAL,
    summary: "Open a package's rendered folder on a server, with its environment",
    examples: [`${kind} shell ${example} --server db-1`, `${kind} shell ${example} --server db-1 -- sh -x install.sh`],
    flags: [...SELECT, 'iptype', 'mode', 'tty'],
  },
];

export const packageCommands: CommandSpec[] = [
  ...sharedCommands('taskserv', 'postgres'),
  ...sharedCommands('cluster', 'etcd'),
  {
    usage: 'cluster status [names...]',
    completes: 'cluster',
    names: 'cluster',
    touches: 'nothing',
    summary: "Run the members' health checks; exits with 1 if one fails",
    examples: ['cluster status', 'cluster status etcd --json'],
    flags: REACH,
  },
  {
    usage: 'cluster run <name> <action>',
    completes: 'cluster',
    names: 'action',
    touches: 'listed',
    summary: 'Run ACTION.sh on a leader, or on the selected members',
    examples: ['cluster run etcd backup', 'cluster run etcd restore --file snapshot.db --all'],
    flags: [...REACH, 'check', 'lockTimeout', 'all', 'file', 'var', 'output'],
  },
  {
    usage: 'cluster evict <name> [hosts...]',
    completes: 'cluster',
    touches: 'everything',
    summary: 'Take members out of a cluster, dead or alive, and leave their servers',
    examples: ['cluster evict etcd db-2'],
    flags: REMOVE,
  },
];
