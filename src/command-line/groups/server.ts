import { BATCH, CHANGE, REACH, REMOVE, SELECT, type CommandSpec } from '../spec.js';

export const serverCommands: CommandSpec[] = [
  {
    usage: 'server create [hosts...]',
    summary: 'Make the missing servers, and wait until all are ready',
    examples: ['server create', "server create --server 'web-*' --check"],
    flags: CHANGE,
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
    summary: 'Log in, or run one command, as ssh does',
    examples: ['server ssh db-1', 'server ssh db-1 -- df -h'],
    flags: ['iptype', 'tty'],
  },
  {
    usage: 'server exec <command...>',
    summary: 'Run a command on many servers',
    examples: ['server exec -- uptime', 'server exec --batch 1,25% --label tier=web -- sudo systemctl reload nginx'],
    flags: [...REACH, 'check', 'all', ...BATCH],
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
  })),
  {
    usage: 'server replace [hosts...]',
    summary: 'Evict, recreate and reinstall servers, one at a time',
    examples: ['server replace db-1'],
    flags: [...REMOVE, 'all', 'mode', 'bootstrap', 'deleteVolumes', 'allowDowngrade'],
  },
  {
    usage: 'server delete [hosts...]',
    summary: 'Evict servers from their clusters, and delete them',
    examples: ['server delete web-3', 'server delete --all --yes'],
    flags: [...REMOVE, 'all', 'deleteVolumes'],
  },
  {
    usage: 'server adopt <host>',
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
    summary: "Accept a server's new host key",
    examples: ['server trust db-1 SHA256:uN3f…'],
    flags: ['iptype', 'bastion'],
  },
];
