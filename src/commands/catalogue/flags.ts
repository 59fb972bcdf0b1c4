import { InvalidArgumentError } from 'commander';
import type { InstallMode } from '../../../schemas/source/definitions.js';
import { parseDuration, parseTime } from '../../base/text/duration.js';

interface FlagSpec {
  usage: string;
  summary: string;
  choices?: readonly string[];
  parse?: (text: string, earlier: never) => unknown;
}

export const MODES: InstallMode[] = ['library', 'server', 'library-server', 'server-library', 'getfile'];

const SHARE = /^([1-9]\d*|([1-9]\d?|100)%)$/;

const repeatable = (text: string, earlier: string[] | undefined): string[] => [...(earlier ?? []), text];

function expecting<Value>(what: string, read: (text: string) => Value | undefined): (text: string) => Value {
  return (text) => {
    const value = read(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${what}.`);
    return value;
  };
}

const duration = expecting('a duration, such as 90s or 5m', parseDuration);
const wholeNumber = expecting('a whole number', (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined));

/** All of them are the root command's, so that they may stand before or after a command. Each command names its own. */
export const FLAGS = {
  infra: {
    usage: '-i, --infra <dir>',
    summary: 'the infra (default: $PROVISIONING_INFRA, else the nearest settings.yaml upward)',
  },
  provider: {
    usage: '--provider <name>',
    summary: 'put every server on this provider, such as container (default: $PROVISIONING_PROVIDER)',
  },
  json: { usage: '--json', summary: 'print one JSON document' },
  yes: { usage: '-y, --yes', summary: 'delete or replace without asking' },
  debug: { usage: '--debug', summary: 'print every line of progress, and trace shell scripts' },
  verbose: { usage: '--verbose', summary: 'print what scripts print, and list the unchanged steps too' },
  server: { usage: '-s, --server <host>', summary: 'only this server; repeatable, and takes globs', parse: repeatable },
  label: { usage: '-l, --label <key=value>', summary: 'only servers with this label; repeatable', parse: repeatable },
  all: { usage: '--all', summary: 'all of them' },
  iptype: { usage: '--iptype <type>', summary: 'which address to use', choices: ['public', 'private'] },
  parallel: {
    usage: '--parallel <n>',
    summary: 'work on at most this many servers at once (default: all, up to 1,000)',
    parse: expecting('a whole number above 0', (text) => (/^[1-9]\d*$/.test(text) ? Number(text) : undefined)),
  },
  lockTimeout: {
    usage: '--lock-timeout <duration>',
    summary: "wait this long for another run's lock",
    parse: duration,
  },
  check: { usage: '--check', summary: 'validate, render and list the steps, with no network' },
  mode: {
    usage: '-m, --mode <mode>',
    summary: MODES.join(', '),
    parse: expecting(`one of ${MODES.join(', ')}`, (text) =>
      text === '' ? null : MODES.find((mode) => mode === text),
    ),
  },
  force: { usage: '--force', summary: 'run the named packages even if nothing has changed' },
  verify: { usage: '--verify', summary: 'also look for drift: edited files, stopped services, failing checks' },
  skipDrain: { usage: '--skip-drain', summary: "take servers down without running their packages' drain hooks" },
  maxUnavailable: {
    usage: '--max-unavailable <n>',
    summary: 'how many members may be unavailable at once, as a count or a percentage',
    parse: expecting('a count or a percentage', (text) => (SHARE.test(text) ? text : undefined)),
  },
  bootstrap: { usage: '--bootstrap <host>', summary: 'start a new cluster on this member, whatever the others hold' },
  rejoin: {
    usage: '--rejoin <host>',
    summary: 'have this member give up the second cluster that it belongs to; repeatable',
    parse: repeatable,
  },
  allowDowngrade: { usage: '--allow-downgrade', summary: 'install a version older than the installed one' },
  skipEvict: { usage: '--skip-evict', summary: 'drop members from the roster without running evict.sh' },
  deleteVolumes: { usage: '--delete-volumes', summary: 'delete volumes too, which are otherwise kept' },
  prune: { usage: '--prune', summary: 'remove what has left the settings or a bundle' },
  diff: { usage: '--diff', summary: 'show the differences in rendered text' },
  exitCode: { usage: '--exit-code', summary: 'exit with 3 if there are changes' },
  expectPlan: { usage: '--expect-plan <digest>', summary: 'refuse unless the plan still has this digest' },
  format: { usage: '--format <format>', summary: 'how to print it' },
  showSecrets: { usage: '--show-secrets', summary: 'print secret values too' },
  batch: {
    usage: '--batch <sizes>',
    summary: 'go in batches of these sizes, such as 2, 25% or 1,10%,50%',
    parse: expecting('counts or percentages, separated by commas', (text) => {
      const sizes = text.split(/ *, */);
      return sizes.every((size) => SHARE.test(size)) ? sizes : undefined;
    }),
  },
  pause: { usage: '--pause <duration>', summary: 'wait this long between batches', parse: duration },
  maxFailures: {
    usage: '--max-failures <n>',
    summary: 'go on with the next batch unless more servers have failed (default: 0)',
    parse: expecting('a count or a percentage', (text) => (/^0%?$/.test(text) || SHARE.test(text) ? text : undefined)),
  },
  health: { usage: '--health <command>', summary: 'a check that each server must pass after its batch' },
  skipHealth: { usage: '--skip-health', summary: "leave out the packages' health checks after each batch" },
  follow: { usage: '-f, --follow', summary: 'go on printing new lines' },
  lines: {
    usage: '-n, --lines <n>',
    summary: 'this many past lines of each service (default: 50)',
    parse: wholeNumber,
  },
  remote: { usage: '--remote', summary: 'read the logs that the servers kept' },
  run: { usage: '--run <id>', summary: 'the logs of this run' },
  file: { usage: '--file <path>', summary: "the secrets file, a test's variables, or an action's $PROVISIONING_FILE" },
  var: { usage: '--var <name=value>', summary: 'set a variable; repeatable', parse: repeatable },
  output: { usage: '-o, --output <dir>', summary: 'where files go' },
  id: { usage: '--id <id>', summary: "the server's id at its provider" },
  tty: { usage: '-t, --tty', summary: 'give the command a terminal' },
  class: { usage: '--class <name>', summary: 'write a topology of this class' },
  fromInventory: {
    usage: '--from-inventory <file>',
    summary: 'write the hosts of this Ansible inventory as static servers',
  },
  schemas: { usage: '--schemas', summary: "only renew an infra's schemas for editors, as after an upgrade" },
  length: {
    usage: '--length <n>',
    summary: 'this many letters and digits (default: 32)',
    parse: expecting('a number from 8 to 4096', (text) =>
      /^\d+$/.test(text) && Number(text) >= 8 && Number(text) <= 4096 ? Number(text) : undefined,
    ),
  },
  pool: { usage: '--pool <name>', summary: 'which pool of the topology' },
  replicas: { usage: '--replicas <n>', summary: 'how many servers the pool is to have', parse: wholeNumber },
  port: {
    usage: '--port <port>',
    summary: 'listen on this port of 127.0.0.1 (default: a free one)',
    parse: expecting('a port', (text) => (/^[1-9]\d*$/.test(text) && Number(text) < 65536 ? Number(text) : undefined)),
  },
  bastion: { usage: '--bastion', summary: "the key of the server's bastion" },
  input: { usage: '--input <name=value>', summary: 'set an input; repeatable', parse: repeatable },
  kubeconfig: { usage: '--kubeconfig <file>', summary: "the cluster of this file, in place of the bundle's own" },
  context: { usage: '--context <name>', summary: 'this context of the kubeconfig' },
  snapshot: {
    usage: '--snapshot <id>',
    summary: 'this snapshot, in place of the newest',
    parse: expecting('an id from "backup list"', (text) => (/^[0-9a-f]{8,64}$/.test(text) ? text : undefined)),
  },
  before: {
    usage: '--before <time>',
    summary: 'the newest snapshot before this time (UTC unless it names a zone), or this long ago',
    parse: expecting('a time such as 2026-03-02T09:00, or a duration such as 6h', parseTime),
  },
  from: {
    usage: '--from <infra[/host]>',
    summary: 'the snapshots of another infra or server in the same repository',
    parse: expecting('INFRA or INFRA/HOST', (text): { infra?: string; host?: string } | undefined => {
      const [, infra, host] = /^([\w.-]+)(?:\/([\w.-]+))?$/.exec(text) ?? [];
      return infra === undefined ? undefined : { infra, host };
    }),
  },
  plan: { usage: '--plan', summary: 'show what would change, and change nothing' },
} as const satisfies Record<string, FlagSpec>;

export type FlagName = keyof typeof FLAGS;

/** Commander turns a null from `parse` into empty text. */
type ValueOf<Spec> = Spec extends { parse: (...words: never[]) => infer Value }
  ? Exclude<Value, null> | (null extends Value ? '' : never)
  : Spec extends { choices: readonly (infer Choice)[] }
    ? Choice
    : Spec extends { usage: `${string}<${string}>` }
      ? string
      : boolean;

export type Flags = { -readonly [Name in FlagName]?: ValueOf<(typeof FLAGS)[Name]> };

export const flagSpec = (name: FlagName): FlagSpec => FLAGS[name];

export const spellingsOf = (name: FlagName): string[] => FLAGS[name].usage.replace(/ <.*/, '').split(', ');

/** The flag that is spelled so, if it takes a value. */
export function valueFlagOf(spelling: string): FlagName | undefined {
  const names = Object.keys(FLAGS) as FlagName[];
  return names.find((name) => FLAGS[name].usage.includes('<') && spellingsOf(name).includes(spelling));
}
