import type { Call } from './call.js';
import type { FlagName } from './flags.js';

export type Handler = (call: Call) => Promise<void> | void;

export interface CommandSpec {
  /** Its words, then its arguments as commander writes them. */
  usage: string;
  summary: string;
  examples: string[];
  flags?: FlagName[];
  /** The values of --format, the default first. */
  formats?: string[];
  alias?: string;
  /** Imported only when the command runs. */
  load(): Promise<Handler>;
}

export const nameOf = ({ usage }: CommandSpec): string => usage.replace(/ [[<].*/, '');

/** Runs the command that a call names. */
export async function handle(call: Call): Promise<void> {
  const handler = await COMMANDS.find((spec) => nameOf(spec) === call.request.name)?.load();
  await handler?.(call);
}

export const SHELLS = ['bash', 'zsh', 'fish'];

export const EVERYWHERE: FlagName[] = ['infra', 'provider', 'json', 'yes', 'debug'];

const SELECT: FlagName[] = ['server', 'label'];
const REACH: FlagName[] = [...SELECT, 'iptype', 'parallel'];
const CHANGE: FlagName[] = [...REACH, 'check', 'lockTimeout', 'maxUnavailable'];
const INSTALL: FlagName[] = [...CHANGE, 'mode', 'force', 'bootstrap', 'skipEvict', 'allowDowngrade'];
const REMOVE: FlagName[] = [...CHANGE, 'skipEvict'];
export const BATCH: FlagName[] = ['batch', 'pause', 'maxFailures', 'health', 'skipHealth'];
const BUNDLE: FlagName[] = ['input', 'kubeconfig', 'context', 'iptype'];

export const GROUPS: Record<string, string> = {
  server: 'Create, reach and delete servers',
  taskserv: 'Packages for one server',
  cluster: 'Packages across member servers',
  bundle: 'Kubernetes resources',
  workflow: 'Run graphs of operations',
  service: 'What the packages keep running',
  class: 'Templates for pools of servers',
  topology: 'Pools of servers that are made from a class',
};

const infra = (): Promise<typeof import('./commands/infra.js')> => import('./commands/infra.js');
const server = (): Promise<typeof import('./commands/server.js')> => import('./commands/server.js');
const access = (): Promise<typeof import('./commands/access.js')> => import('./commands/access.js');
const packages = (): Promise<typeof import('./commands/packages.js')> => import('./commands/packages.js');
const workflow = (): Promise<typeof import('./commands/workflow.js')> => import('./commands/workflow.js');
const service = (): Promise<typeof import('./commands/service.js')> => import('./commands/service.js');
const library = (): Promise<typeof import('./commands/library.js')> => import('./commands/library.js');
const bundle = (): Promise<typeof import('./commands/bundle.js')> => import('./commands/bundle.js');

const packageCommands = (kind: 'taskserv' | 'cluster', example: string): CommandSpec[] => [
  {
    usage: `${kind} install [names...]`,
    alias: 'create',
    summary: `Install ${kind}s, with what they require, on servers that exist`,
    examples: [`${kind} install --mode library-server`, `${kind} install ${example} --server 'db-*' --force`],
    flags: [...INSTALL, ...BATCH],
    load: async () => (await packages()).install(kind),
  },
  {
    usage: `${kind} uninstall [names...]`,
    summary: `Run uninstall.sh and remove the record`,
    examples: [`${kind} uninstall ${example} --server db-3`],
    flags: [...REMOVE, 'all'],
    load: async () => (await packages()).uninstall(kind),
  },
  {
    usage: `${kind} list`,
    summary: `List the ${kind}s of the library, and where the settings use them`,
    examples: [`${kind} list --json`],
    flags: SELECT,
    load: async () => (await library()).list(kind),
  },
  {
    usage: `${kind} show <name>`,
    summary: "Show a package's variables, profiles and outputs",
    examples: [`${kind} show ${example}`],
    load: async () => (await library()).show(kind),
  },
  {
    usage: `${kind} new <name>`,
    summary: "Start a package in the infra's library",
    examples: [`${kind} new shop`],
    load: async () => (await library()).create(kind),
  },
  {
    usage: `${kind} shell <name> [command...]`,
    summary: "Open a package's rendered folder on a server, with its environment",
    examples: [`${kind} shell ${example} --server db-1`, `${kind} shell ${example} --server db-1 -- sh -x install.sh`],
    flags: [...SELECT, 'iptype', 'mode', 'tty'],
    load: async () => (await access()).shell(kind),
  },
];

const workflowCommands: CommandSpec[] = [
  {
    usage: 'workflow run <name>',
    summary: 'Run a workflow from its start',
    examples: ['workflow run release --input tag=v2', 'workflow run release --check'],
    flags: ['input', 'check', 'iptype', 'parallel', 'lockTimeout'],
    load: async () => (await workflow()).run,
  },
  {
    usage: 'workflow resume [name-or-run]',
    summary: 'Go on with a run, without repeating what has finished',
    examples: ['workflow resume', 'workflow resume release'],
    flags: ['input', 'iptype', 'parallel', 'lockTimeout'],
    load: async () => (await workflow()).resume,
  },
  {
    usage: 'workflow list',
    summary: 'List the workflows, each with its last run',
    examples: ['workflow list'],
    load: async () => (await workflow()).list,
  },
  {
    usage: 'workflow status [name-or-run]',
    summary: 'Show how far a run has come',
    examples: ['workflow status release'],
    load: async () => (await workflow()).status,
  },
];

const serviceCommands: CommandSpec[] = [
  ...(['list', 'status'] as const).map((command): CommandSpec => ({
    usage: `service ${command} [names...]`,
    summary: {
      list: 'Show what runs where, on which port, and whether it is healthy',
      status: 'As list, and exit with 1 unless all are healthy',
    }[command],
    examples: [`service ${command}`, `service ${command} etcd --json`],
    flags: REACH,
    load: async () => (await service()).show(command),
  })),
  ...(['start', 'stop', 'restart'] as const).map((verb): CommandSpec => ({
    usage: `service ${verb} [names...]`,
    summary: {
      start: 'Start services, in dependency order',
      stop: 'Stop services, in reverse dependency order',
      restart: 'Restart services, within what their clusters can spare',
    }[verb],
    examples: [`service ${verb} etcd`, `service ${verb} nginx --server web-1`],
    flags: [...CHANGE, 'all', ...(verb === 'stop' ? [] : BATCH)],
    load: async () => (await service()).control(verb),
  })),
  {
    usage: 'service logs [names...]',
    summary: 'Print the journals of several servers, merged by time',
    examples: ['service logs etcd -f', 'service logs nginx --lines 200'],
    flags: [...REACH, 'follow', 'lines'],
    load: async () => (await service()).logs,
  },
];

export const COMMANDS: CommandSpec[] = [
  {
    usage: 'init [dir]',
    summary: 'Write a small infra that works at once',
    examples: ['init shop', 'init shop --class quick-start --provider cloudscale'],
    flags: ['class'],
    load: async () => (await import('./commands/init.js')).init,
  },
  {
    usage: 'validate',
    summary: 'Check the settings, packages and templates, with no network',
    examples: ['validate', 'validate --infra staging --json'],
    flags: [...SELECT, 'mode', 'check'],
    load: async () => (await import('./commands/validate.js')).validate,
  },
  {
    usage: 'plan',
    summary: 'Show what apply would change, and why',
    examples: ['plan --diff', 'plan --exit-code'],
    flags: [...INSTALL, 'prune', 'deleteVolumes', 'diff', 'exitCode'],
    load: async () => (await infra()).plan,
  },
  {
    usage: 'apply',
    summary: 'Create the servers and install everything',
    examples: ['apply', 'apply --prune --yes', 'apply --expect-plan 5f0c2a…'],
    flags: [...INSTALL, 'prune', 'deleteVolumes', 'expectPlan', ...BATCH],
    load: async () => (await infra()).apply,
  },
  {
    usage: 'destroy',
    summary: 'Uninstall everything, and delete the servers that the infra owns',
    examples: ['destroy', 'destroy --yes --delete-volumes'],
    flags: [...REMOVE, 'deleteVolumes', 'all'],
    load: async () => (await infra()).destroy,
  },
  {
    usage: 'graph [workflow]',
    summary: 'Draw the steps of apply, or of a workflow, and what each waits for',
    examples: ['graph', 'graph release', 'graph --format dot | dot -Tsvg >graph.svg'],
    flags: [...SELECT, 'mode', 'check', 'format'],
    formats: ['text', 'mermaid', 'dot'],
    load: async () => (await infra()).graph,
  },
  {
    usage: 'output [path...]',
    summary: 'Print addresses and outputs: one raw value, or all of them',
    examples: ['output clusters.store.outputs.endpoints', 'output servers.db-1.private_ip', 'output --json'],
    flags: [...REACH, 'showSecrets'],
    load: async () => (await import('./commands/output.js')).output,
  },
  {
    usage: 'logs [names...]',
    summary: 'Print what the scripts printed, from this machine or from the servers',
    examples: ['logs', 'logs postgres --server db-1 --remote'],
    flags: [...REACH, 'remote', 'run'],
    load: async () => (await import('./commands/logs.js')).logs,
  },
  {
    usage: 'versions [names...]',
    summary: 'Compare the installed versions with the wanted ones',
    examples: ['versions', 'versions etcd --exit-code'],
    flags: [...REACH, 'exitCode'],
    load: async () => (await import('./commands/versions.js')).versions,
  },
  {
    usage: 'completion <shell>',
    summary: 'Print the completion script for bash, zsh or fish',
    examples: ['completion bash >>~/.bashrc', 'completion fish >~/.config/fish/completions/provisioning.fish'],
    load: async () => (await import('./commands/completion.js')).completion,
  },
  {
    usage: 'server create [hosts...]',
    summary: 'Make the missing servers, and wait until all are ready',
    examples: ['server create', "server create --server 'web-*' --check"],
    flags: CHANGE,
    load: async () => (await server()).create,
  },
  {
    usage: 'server list [hosts...]',
    summary: 'List the servers, with their state and addresses',
    examples: ['server list --label tier=data', 'server list --format ssh-config >fleet.conf'],
    flags: [...REACH, 'format'],
    formats: ['table', 'ssh-config', 'ansible'],
    load: async () => (await server()).list,
  },
  {
    usage: 'server ip [hosts...]',
    summary: 'Print addresses, one per line',
    examples: ['server ip db-1 --iptype private'],
    flags: REACH,
    load: async () => (await server()).ip,
  },
  {
    usage: 'server ssh <host> [command...]',
    summary: 'Log in, or run one command, as ssh does',
    examples: ['server ssh db-1', 'server ssh db-1 -- df -h'],
    flags: ['iptype', 'tty'],
    load: async () => (await access()).ssh,
  },
  {
    usage: 'server exec <command...>',
    summary: 'Run a command on many servers',
    examples: ['server exec -- uptime', 'server exec --batch 1,25% --label tier=web -- sudo systemctl reload nginx'],
    flags: [...REACH, 'check', 'all', ...BATCH],
    load: async () => (await import('./commands/exec.js')).exec,
  },
  ...(['start', 'stop', 'restart'] as const).map((power): CommandSpec => ({
    usage: `server ${power} [hosts...]`,
    summary: {
      start: 'Start stopped servers',
      stop: 'Shut servers down',
      restart: 'Reboot servers, within what their clusters can spare',
    }[power],
    examples: [`server ${power} web-1`, `server ${power} --all`],
    flags: [...CHANGE, 'all', ...(power === 'stop' ? [] : BATCH)],
    load: async () => (await server()).power(power),
  })),
  {
    usage: 'server replace [hosts...]',
    summary: 'Evict, recreate and reinstall servers, one at a time',
    examples: ['server replace db-1'],
    flags: [...REMOVE, 'all', 'mode', 'bootstrap', 'deleteVolumes', 'allowDowngrade'],
    load: async () => (await server()).replace,
  },
  {
    usage: 'server delete [hosts...]',
    summary: 'Evict servers from their clusters, and delete them',
    examples: ['server delete web-3', 'server delete --all --yes'],
    flags: [...REMOVE, 'all', 'deleteVolumes'],
    load: async () => (await server()).remove,
  },
  {
    usage: 'server adopt <host>',
    summary: "Put this infra's labels on a cloud server that exists already",
    examples: ['server adopt db-1 --id 4711'],
    flags: ['id'],
    load: async () => (await server()).adopt,
  },
  {
    usage: 'server price [hosts...]',
    summary: 'Show the monthly cost, where the provider gives prices',
    examples: ['server price'],
    flags: SELECT,
    load: async () => (await server()).price,
  },
  {
    usage: 'server trust <host> <fingerprint>',
    summary: "Accept a server's new host key",
    examples: ['server trust db-1 SHA256:uN3f…'],
    flags: ['iptype', 'bastion'],
    load: async () => (await access()).trust,
  },
  ...packageCommands('taskserv', 'postgres'),
  ...packageCommands('cluster', 'etcd'),
  {
    usage: 'cluster status [names...]',
    summary: "Run the members' health checks; exits with 1 if one fails",
    examples: ['cluster status', 'cluster status etcd --json'],
    flags: REACH,
    load: async () => (await packages()).status,
  },
  {
    usage: 'cluster run <name> <action>',
    summary: 'Run ACTION.sh on a leader, or on the selected members',
    examples: ['cluster run etcd backup', 'cluster run etcd restore --file snapshot.db --all'],
    flags: [...REACH, 'check', 'lockTimeout', 'all', 'file', 'var', 'output'],
    load: async () => (await packages()).runAction,
  },
  {
    usage: 'cluster evict <name> [hosts...]',
    summary: 'Take members out of a cluster, dead or alive, and leave their servers',
    examples: ['cluster evict etcd db-2'],
    flags: REMOVE,
    load: async () => (await packages()).evict,
  },
  {
    usage: 'bundle render <name>',
    summary: 'Print a bundle as YAML for kubectl, or write it to a folder',
    examples: ['bundle render shop --input image=localhost/web:1', 'bundle render shop --output rendered'],
    flags: ['input', 'output', 'showSecrets', 'check'],
    load: async () => (await bundle()).render,
  },
  {
    usage: 'bundle apply <name>',
    summary: "Apply a bundle's resources, and wait until they are ready",
    examples: ['bundle apply shop --kubeconfig staging.yaml', 'bundle apply shop --diff', 'bundle apply shop --prune'],
    flags: [...BUNDLE, 'check', 'plan', 'diff', 'prune', 'deleteVolumes'],
    load: async () => (await bundle()).apply,
  },
  {
    usage: 'bundle status <name>',
    summary: 'Show the state of each resource; exits with 1 unless all are ready',
    examples: ['bundle status shop'],
    flags: BUNDLE,
    load: async () => (await bundle()).status,
  },
  {
    usage: 'bundle delete <name>',
    summary: 'Delete the objects that a bundle owns',
    examples: ['bundle delete shop', 'bundle delete shop --yes --delete-volumes'],
    flags: [...BUNDLE, 'check', 'plan', 'deleteVolumes'],
    load: async () => (await bundle()).remove,
  },
  ...workflowCommands,
  ...serviceCommands,
  {
    usage: 'class list',
    summary: 'List the classes of the library, and the topologies that use them',
    examples: ['class list'],
    load: async () => (await import('./commands/class.js')).list,
  },
  {
    usage: 'class show <name>',
    summary: "Show a class's pools and variables",
    examples: ['class show quick-start', 'class show quick-start --provider hetzner'],
    load: async () => (await import('./commands/class.js')).show,
  },
  {
    usage: 'topology scale <topology>',
    summary: "Change a pool's replicas in the settings, and apply",
    examples: ['topology scale blue --pool md-0 --replicas 3'],
    flags: [
      'pool',
      'replicas',
      'iptype',
      'parallel',
      'check',
      'lockTimeout',
      'maxUnavailable',
      'skipEvict',
      'deleteVolumes',
    ],
    load: async () => (await import('./commands/topology.js')).scale,
  },
];
