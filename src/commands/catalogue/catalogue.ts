import type { FlagName } from './flags.js';
import { BATCH, type CommandSpec } from './spec.js';

export const GROUPS: Record<string, string> = {
  server: 'Create, reach and delete servers',
  taskserv: 'Packages for one server',
  cluster: 'Packages across member servers',
  bundle: 'Kubernetes resources',
  library: 'What the infra fetches',
  secrets: 'Read and write the encrypted secrets',
  workflow: 'Run graphs of operations',
  service: 'What the packages keep running',
  backup: "Save and restore the packages' data",
  class: 'Templates for pools of servers',
  topology: 'Pools of servers that are made from a class',
};

export const SHELLS = ['bash', 'zsh', 'fish'];

const SELECT: FlagName[] = ['server', 'label'];
const REACH: FlagName[] = [...SELECT, 'iptype', 'parallel'];
const CHANGE: FlagName[] = [...REACH, 'check', 'lockTimeout', 'maxUnavailable'];
const DISRUPT: FlagName[] = [...CHANGE, 'skipDrain'];
const INSTALL: FlagName[] = [
  ...DISRUPT,
  'mode',
  'force',
  'verify',
  'bootstrap',
  'rejoin',
  'skipEvict',
  'allowDowngrade',
];
const REMOVE: FlagName[] = [...DISRUPT, 'skipEvict', 'plan'];
const BUNDLE: FlagName[] = ['input', 'kubeconfig', 'context', 'iptype'];

const USE_LOCAL = 'Use "local" for that.';
const NEEDS_TERMINAL = 'It needs a terminal. Use "script" or "server exec".';
const NESTED = 'Write "workflow: NAME" to call another workflow.';

const sharedCommands = (kind: 'taskserv' | 'cluster', example: string): CommandSpec[] => [
  {
    usage: `${kind} install [names...]`,
    names: kind,
    touches: 'listed',
    alias: 'create',
    summary: `Install ${kind}s, with what they require, on servers that exist`,
    examples: [`${kind} install --mode library-server`, `${kind} install ${example} --server 'db-*' --force`],
    flags: [...INSTALL, ...BATCH],
  },
  {
    usage: `${kind} uninstall [names...]`,
    touches: 'everything',
    summary: `Run uninstall.sh and remove the record`,
    examples: [`${kind} uninstall ${example} --server db-3`],
    flags: [...REMOVE, 'all'],
  },
  {
    usage: `${kind} rollback <name>`,
    names: kind,
    touches: 'listed',
    summary: 'Put the install before the current one back, rolling',
    examples: [`${kind} rollback shop`, `${kind} rollback shop --plan`],
    flags: [...DISRUPT, 'plan', ...BATCH],
  },
  {
    usage: `${kind} run <name> <action>`,
    names: 'action',
    touches: 'listed',
    summary:
      kind === 'cluster'
        ? 'Run an action on a leader, or on the selected members'
        : 'Run an action on the selected servers',
    examples:
      kind === 'cluster'
        ? ['cluster run etcd backup', 'cluster run etcd restore --file snapshot.db --all']
        : ['taskserv run search reindex', 'taskserv run search reindex --all --var index=products'],
    flags: [...REACH, 'check', 'lockTimeout', 'all', 'file', 'var', 'output'],
  },
  {
    usage: `${kind} list`,
    summary: `List the ${kind}s of the library, and where the settings use them`,
    examples: [`${kind} list --json`],
    flags: SELECT,
  },
  {
    usage: `${kind} show <name>`,
    completes: `library ${kind}`,
    summary: "Show a package's variables, profiles and outputs",
    examples: [`${kind} show ${example}`],
  },
  {
    usage: `${kind} new <name>`,
    completes: false,
    notInWorkflows: USE_LOCAL,
    summary: "Start a package in the infra's library",
    examples: [`${kind} new shop`],
  },
  {
    usage: `${kind} test <name>`,
    completes: `library ${kind}`,
    notInWorkflows: USE_LOCAL,
    summary: 'Try a package on throwaway servers, from its install to its removal',
    examples: [`${kind} test ${example}`, `${kind} test shop --provider local --var port=8081`],
    flags: ['var', 'file'],
  },
  {
    usage: `${kind} shell <name> [command...]`,
    touches: 'selected',
    notInWorkflows: NEEDS_TERMINAL,
    summary: "Open a package's rendered folder on a server, with its environment",
    examples: [`${kind} shell ${example} --server db-1`, `${kind} shell ${example} --server db-1 -- sh -x install.sh`],
    flags: [...SELECT, 'iptype', 'mode', 'tty'],
  },
];

const SECRETS_COMMANDS: CommandSpec[] = [
  {
    usage: 'secrets init [recipients...]',
    summary: 'Make the secrets file, and a key for you if you have none',
    examples: ['secrets init', 'secrets init --file production.sops.yaml age1…'],
  },
  {
    usage: 'secrets set <path>',
    summary: 'Store the value from standard input',
    examples: ['secrets set db.password', 'secrets set tls.key <key.pem'],
  },
  {
    usage: 'secrets generate <path>',
    summary: 'Store a random password, unless there is one. With --force, replace it',
    examples: ['secrets generate db.password', 'secrets generate db.password --force --length 48'],
    flags: ['file', 'force', 'length'],
  },
  { usage: 'secrets get <path>', summary: 'Print a secret', examples: ['secrets get db.password'] },
  { usage: 'secrets edit', summary: 'Change the secrets in your editor', examples: ['secrets edit'] },
  {
    usage: 'secrets recipients [action] [keys...]',
    summary: 'List who can read the secrets; add or remove a key; or sync with .sops.yaml',
    examples: ['secrets recipients', 'secrets recipients add age1…', 'secrets recipients remove age1…'],
  },
];

export const COMMANDS: CommandSpec[] = [
  {
    usage: 'init [dir]',
    notInWorkflows: USE_LOCAL,
    summary: 'Write a small infra that works at once',
    examples: [
      'init shop',
      'init shop --class quick-start --provider cloudscale',
      'init shop --from-inventory hosts.ini',
    ],
    flags: ['class', 'fromInventory', 'schemas'],
  },
  {
    usage: 'validate',
    summary: 'Check the settings, packages and templates, with no network',
    examples: ['validate', 'validate --infra staging --json'],
    flags: [...SELECT, 'mode', 'check'],
  },
  {
    usage: 'plan',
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
    usage: 'status',
    summary: 'Show what is unhealthy, has drifted or is pending; exits with 1 on trouble',
    examples: ['status', 'status --exit-code --json'],
    flags: [...REACH, 'exitCode'],
  },
  {
    usage: 'destroy',
    touches: 'everything',
    summary: 'Uninstall everything, and delete the servers that the infra owns',
    examples: ['destroy', 'destroy --yes --delete-volumes'],
    flags: [...REMOVE, 'deleteVolumes', 'all'],
  },
  {
    usage: 'set <path> <value>',
    touches: 'everything',
    editsSettings: true,
    summary: 'Change one value in the settings file, and apply nothing',
    examples: ['set clusters.shop.vars.version 1.4.2', 'set servers.db-1.plan cpx32'],
    flags: ['check'],
  },
  {
    usage: 'graph [workflow]',
    summary: 'Draw the steps of apply, or of a workflow, and what each waits for',
    examples: ['graph', 'graph release', 'graph --format dot | dot -Tsvg >graph.svg'],
    flags: [...SELECT, 'mode', 'check', 'format'],
    formats: ['text', 'mermaid', 'dot'],
  },
  {
    usage: 'output [path...]',
    summary: 'Print addresses and outputs: one raw value, or all of them',
    examples: ['output clusters.store.outputs.endpoints', 'output servers.db-1.private_ip', 'output --json'],
    flags: [...REACH, 'showSecrets'],
  },
  {
    usage: 'logs [names...]',
    completes: 'install',
    notInWorkflows: USE_LOCAL,
    summary: 'Print what the scripts printed, from this machine or from the servers',
    examples: ['logs', 'logs postgres --server db-1 --remote'],
    flags: [...REACH, 'remote', 'run'],
  },
  {
    usage: 'versions [names...]',
    completes: 'install',
    summary: 'Compare the installed versions with the wanted ones',
    examples: ['versions', 'versions etcd --exit-code'],
    flags: [...REACH, 'exitCode'],
  },
  {
    usage: 'completion [shell]',
    notInWorkflows: USE_LOCAL,
    summary: 'Print the completion script for bash, zsh or fish',
    examples: ['completion bash >>~/.bashrc', 'completion fish >~/.config/fish/completions/provisioning.fish'],
  },

  {
    usage: 'server create [hosts...]',
    touches: 'listed',
    summary: 'Make the missing servers, and wait until all are ready',
    examples: ['server create', "server create --server 'web-*' --check"],
    flags: DISRUPT,
  },
  {
    usage: 'server list [hosts...]',
    summary: 'List the servers, with their state and addresses',
    examples: ['server list --label tier=data', 'server list --format ssh-config >fleet.conf'],
    flags: [...REACH, 'format'],
    formats: ['table', 'ssh-config', 'ansible'],
  },
  {
    usage: 'server ip [hosts...]',
    summary: 'Print addresses, one per line',
    examples: ['server ip db-1 --iptype private'],
    flags: REACH,
  },
  {
    usage: 'server ssh <host> [command...]',
    touches: 'selected',
    notInWorkflows: NEEDS_TERMINAL,
    summary: 'Log in, or run one command, as ssh does',
    examples: ['server ssh db-1', 'server ssh db-1 -- df -h'],
    flags: ['iptype', 'tty'],
  },
  {
    usage: 'server exec <command...>',
    names: 'shell words',
    touches: 'listed',
    summary: 'Run a command on many servers',
    examples: ['server exec -- uptime', 'server exec --batch 1,25% --label tier=web -- sudo systemctl reload nginx'],
    flags: [...REACH, 'check', 'all', ...BATCH],
  },
  ...(['start', 'stop', 'restart'] as const).map((power): CommandSpec => ({
    usage: `server ${power} [hosts...]`,
    touches: 'selected',
    summary: {
      start: 'Start stopped servers',
      stop: 'Shut servers down',
      restart: 'Reboot servers, within what their clusters can spare',
    }[power],
    examples: [`server ${power} web-1`, `server ${power} --all`],
    flags: [...(power === 'start' ? CHANGE : DISRUPT), 'all', ...(power === 'stop' ? [] : BATCH)],
  })),
  {
    usage: 'server upgrade [hosts...]',
    touches: 'listed',
    summary: "Install the system's updates, rolling, and reboot where they need it",
    examples: ['server upgrade --plan', 'server upgrade --batch 1,25%'],
    flags: [...DISRUPT, 'plan', 'all', ...BATCH],
  },
  {
    usage: 'server replace [hosts...]',
    touches: 'selected',
    summary: 'Evict, recreate and reinstall servers, one at a time',
    examples: ['server replace db-1'],
    flags: [...REMOVE, 'all', 'mode', 'bootstrap', 'deleteVolumes', 'allowDowngrade'],
  },
  {
    usage: 'server delete [hosts...]',
    touches: 'everything',
    summary: 'Evict servers from their clusters, and delete them',
    examples: ['server delete web-3', 'server delete --all --yes'],
    flags: [...REMOVE, 'all', 'deleteVolumes'],
  },
  {
    usage: 'server adopt <host>',
    touches: 'selected',
    summary: "Put this infra's labels on a cloud server that exists already",
    examples: ['server adopt db-1 --id 4711'],
    flags: ['id'],
  },
  {
    usage: 'server price [hosts...]',
    summary: 'Show the monthly cost, where the provider gives prices',
    examples: ['server price'],
    flags: SELECT,
  },
  {
    usage: 'server trust <host> <fingerprint>',
    touches: 'selected',
    summary: "Accept a server's new host key",
    examples: ['server trust db-1 SHA256:uN3f…'],
    flags: ['iptype', 'bastion'],
  },

  ...sharedCommands('taskserv', 'postgres'),
  ...sharedCommands('cluster', 'etcd'),
  {
    usage: 'cluster status [names...]',
    names: 'cluster',
    summary: "Run the members' health checks; exits with 1 if one fails",
    examples: ['cluster status', 'cluster status etcd --json'],
    flags: REACH,
  },
  {
    usage: 'cluster evict <name> [hosts...]',
    touches: 'everything',
    summary: 'Take members out of a cluster, dead or alive, and leave their servers',
    examples: ['cluster evict etcd db-2'],
    flags: REMOVE,
  },
  {
    usage: 'cluster tunnel <name>',
    notInWorkflows: 'It runs until it is interrupted.',
    summary: 'Write a kubeconfig for a private Kubernetes API, and keep an SSH tunnel to it',
    examples: ['cluster tunnel kubernetes', 'cluster tunnel kubernetes --port 6443 --output access'],
    flags: ['port', 'output', 'iptype'],
  },

  {
    usage: 'library update',
    notInWorkflows: USE_LOCAL,
    summary: 'Fetch git libraries and charts, and pin them in provisioning.lock',
    examples: ['library update'],
  },

  ...SECRETS_COMMANDS.map((spec): CommandSpec => ({
    flags: ['file'],
    completes: false,
    notInWorkflows: USE_LOCAL,
    ...spec,
  })),

  {
    usage: 'bundle render <name>',
    summary: 'Print a bundle as YAML for kubectl, or write it to a folder',
    examples: ['bundle render shop --input image=localhost/web:1', 'bundle render shop --output rendered'],
    flags: ['input', 'output', 'showSecrets', 'check'],
  },
  {
    usage: 'bundle apply <name>',
    touches: 'bundle',
    summary: "Apply a bundle's resources, and wait until they are ready",
    examples: ['bundle apply shop --kubeconfig staging.yaml', 'bundle apply shop --diff', 'bundle apply shop --prune'],
    flags: [...BUNDLE, 'check', 'plan', 'diff', 'prune', 'deleteVolumes'],
  },
  {
    usage: 'bundle status <name>',
    summary: 'Show the state of each resource; exits with 1 unless all are ready',
    examples: ['bundle status shop'],
    flags: BUNDLE,
  },
  {
    usage: 'bundle delete <name>',
    touches: 'bundle',
    summary: 'Delete the objects that a bundle owns',
    examples: ['bundle delete shop', 'bundle delete shop --yes --delete-volumes'],
    flags: [...BUNDLE, 'check', 'plan', 'deleteVolumes'],
  },

  {
    usage: 'workflow run <name>',
    touches: 'everything',
    notInWorkflows: NESTED,
    summary: 'Run a workflow from its start',
    examples: ['workflow run release --input tag=v2', 'workflow run release --check'],
    flags: ['input', 'check', 'iptype', 'parallel', 'lockTimeout'],
  },
  {
    usage: 'workflow resume [name-or-run]',
    touches: 'everything',
    notInWorkflows: NESTED,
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

  ...(['list', 'status'] as const).map((command): CommandSpec => ({
    usage: `service ${command} [names...]`,
    summary: {
      list: 'Show what runs where, on which port, and whether it is healthy',
      status: 'As list, and exit with 1 unless all are healthy',
    }[command],
    examples: [`service ${command}`, `service ${command} etcd --json`],
    flags: REACH,
  })),
  ...(['start', 'stop', 'restart'] as const).map((verb): CommandSpec => ({
    usage: `service ${verb} [names...]`,
    touches: 'selected',
    summary: {
      start: 'Start services, in dependency order',
      stop: 'Stop services, in reverse dependency order',
      restart: 'Restart services, within what their clusters can spare',
    }[verb],
    examples: [`service ${verb} etcd`, `service ${verb} nginx --server web-1`],
    flags: [...(verb === 'restart' ? DISRUPT : CHANGE), 'all', ...(verb === 'stop' ? [] : BATCH)],
  })),
  {
    usage: 'service logs [names...]',
    summary: 'Print the journals of several servers, merged by time',
    examples: ['service logs etcd -f', 'service logs nginx --lines 200'],
    flags: [...REACH, 'follow', 'lines'],
  },

  {
    usage: 'backup run [names...]',
    completes: 'install',
    touches: 'selected',
    summary: "Save the packages' data now. With --force, a new server's data takes the place of an earlier one's",
    examples: ['backup run', 'backup run postgres --server db-1'],
    flags: [...REACH, 'check', 'lockTimeout', 'force'],
  },
  {
    usage: 'backup list [names...]',
    completes: 'install',
    summary: 'List the snapshots in the repository',
    examples: ['backup list', 'backup list postgres --from shop-production'],
    flags: ['server', 'iptype', 'from'],
  },
  {
    usage: 'backup verify [names...]',
    completes: 'install',
    touches: 'selected',
    summary: 'Restore the newest snapshots into scratch space, and check them',
    examples: ['backup verify', 'backup verify postgres --before 7d'],
    flags: [...REACH, 'lockTimeout', 'snapshot', 'before', 'from'],
  },
  {
    usage: 'backup restore [names...]',
    completes: 'install',
    touches: 'selected',
    summary: 'Replace live data by a snapshot, after saving it. With --force, also if that fails',
    examples: [
      'backup restore',
      'backup restore postgres --before 2026-03-02T09:00',
      'backup restore postgres --from shop-production',
    ],
    flags: [...REACH, 'lockTimeout', 'plan', 'force', 'snapshot', 'before', 'from'],
  },

  {
    usage: 'class list',
    summary: 'List the classes of the library, and the topologies that use them',
    examples: ['class list'],
  },
  {
    usage: 'class show <name>',
    summary: "Show a class's pools and variables",
    examples: ['class show quick-start', 'class show quick-start --provider hetzner'],
  },
  {
    usage: 'topology scale <topology>',
    touches: 'everything',
    editsSettings: true,
    summary: "Change a pool's replicas in the settings, and apply",
    examples: ['topology scale blue --pool md-0 --replicas 3'],
    flags: [
      'pool',
      'replicas',
      ...DISRUPT.filter((flag) => !SELECT.includes(flag)),
      'verify',
      'skipEvict',
      'deleteVolumes',
    ],
  },
];
