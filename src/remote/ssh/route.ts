import { homedir } from 'node:os';
import { join } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { resolvePath } from '../../base/text/path.js';
import { quote } from '../../base/text/shell.js';
import type { Option } from './config/file.js';
import type { SshConfig } from './config/lookup.js';
import { expand, localUser, parseAmount, parseHop, parsePort, pathTokens, type Tokens } from './config/values.js';
import type { SshTarget } from './types.js';

const MAX_HOPS = 10;
const TIMEOUT_SECONDS = 20;
const KEEPALIVE_SECONDS = 10;
const KEEPALIVE_COUNT = 3;
const FAMILIES = new Map<string | undefined, 4 | 6>([
  ['inet', 4],
  ['inet6', 6],
]);
/** Options that change how a connection is made, and that only the system's ssh honours. */
const OPENSSH_OPTIONS = new Set([
  ...['bindaddress', 'bindinterface', 'certificatefile', 'pkcs11provider', 'revokedhostkeys'],
  ...['ciphers', 'hostkeyalgorithms', 'kexalgorithms', 'macs', 'pubkeyacceptedalgorithms', 'pubkeyacceptedkeytypes'],
]);

/** A target, with all that the SSH configuration adds to it. */
export interface Route {
  target: SshTarget;
  /** The name under which `ssh` finds its options. */
  alias: string;
  host: string;
  port: number;
  user: string;
  family: 0 | 4 | 6;
  identityFiles: string[];
  certificateFiles: string[];
  identitiesOnly: boolean;
  agentSocket: string | undefined;
  /** Its name in known_hosts files. */
  knownAs: string;
  knownHostsFiles: string[];
  bastion: Route | undefined;
  proxyCommand: string | undefined;
  /** The options that the configuration sets for it, in lower case. */
  keywords: Set<string>;
  hasOpensshOptions: boolean;
  timeoutSeconds: number;
  keepaliveSeconds: number;
  keepaliveCount: number;
}

export async function findRoute(config: SshConfig, target: SshTarget, depth = 0): Promise<Route> {
  checkTarget(target, depth);
  const { alias, options } = target.selfContained ? { alias: target.host, options: [] } : await config.lookUp(target);
  const first = (...keywords: string[]): Option | undefined =>
    options.find(({ keyword }) => keywords.includes(keyword));
  const value = (keyword: string): string | undefined => first(keyword)?.values[0];
  const read = <Value>(keyword: string, parse: (option: Option, text: string) => Value): Value | undefined => {
    const option = first(keyword);
    return option && parse(option, option.values[0] ?? '');
  };

  const host = read('hostname', (option, text) => expand(option, text, { h: target.host })) ?? target.host;
  const port = target.port ?? read('port', parsePort) ?? 22;
  const user = target.user ?? value('user') ?? target.defaultUser ?? localUser();
  const keyAlias = value('hostkeyalias');
  let tokens: Tokens | undefined;
  const fill = (option: Option, text: string): string => {
    tokens ??= pathTokens(alias, host, port, user, keyAlias);
    return expand(option, text, tokens);
  };
  const paths = (option: Option | undefined): string[] | undefined =>
    option?.values.filter((text) => text !== 'none').map((text) => resolvePath('.', fill(option, text)));
  const allPaths = (keyword: string): string[] => [
    ...new Set(options.filter((option) => option.keyword === keyword).flatMap((option) => paths(option) ?? [])),
  ];

  // Of ProxyJump and ProxyCommand, the first counts.
  const proxy = target.bastion || target.direct ? undefined : first('proxyjump', 'proxycommand');
  const proxyText = proxy?.values[0]?.toLowerCase() === 'none' ? undefined : proxy?.values[0];
  const jump =
    proxy?.keyword === 'proxyjump' && proxyText ? jumpHost(proxy, fill(proxy, proxyText), target) : undefined;
  const bastion = target.bastion ?? jump;
  const agent = target.selfContained ? 'none' : (value('identityagent') ?? 'SSH_AUTH_SOCK');
  const agentVariable = agent === 'SSH_AUTH_SOCK' ? agent : /^\$(\w+)$/.exec(agent)?.[1];
  const knownHostsFiles = [
    ...(paths(first('userknownhostsfile')) ?? [userKnownHosts(), `${userKnownHosts()}2`]),
    ...(paths(first('globalknownhostsfile')) ?? ['/etc/ssh/ssh_known_hosts']),
  ];

  return {
    target,
    alias,
    host,
    port,
    user,
    family: FAMILIES.get(value('addressfamily')) ?? 0,
    identityFiles: allPaths('identityfile'),
    certificateFiles: allPaths('certificatefile'),
    identitiesOnly: /^(yes|true)$/i.test(value('identitiesonly') ?? ''),
    agentSocket: (agentVariable ? process.env[agentVariable] : paths(first('identityagent'))?.[0]) || undefined,
    knownAs: (keyAlias ?? (port === 22 ? host : `[${host}]:${port}`)).toLowerCase(),
    knownHostsFiles: target.selfContained ? [] : knownHostsFiles,
    bastion: bastion && (await findRoute(config, bastion, depth + 1)),
    proxyCommand: proxy?.keyword === 'proxycommand' ? proxyText : undefined,
    keywords: new Set(options.map(({ keyword }) => keyword)),
    hasOpensshOptions: options.some(({ keyword, values }) => OPENSSH_OPTIONS.has(keyword) && values[0] !== 'none'),
    timeoutSeconds: parseAmount(first('connecttimeout')) ?? TIMEOUT_SECONDS,
    keepaliveSeconds: parseAmount(first('serveraliveinterval')) ?? KEEPALIVE_SECONDS,
    keepaliveCount: parseAmount(first('serveralivecountmax')) ?? KEEPALIVE_COUNT,
  };
}

/** A key for where a connection goes. It includes the bastions, since behind two of them one address is two machines. */
export function endpointOf({ host, port, bastion, proxyCommand }: Route): string {
  return `${bastion ? endpointOf(bastion) : (proxyCommand ?? '')} ${host} ${port}`;
}

function checkTarget({ name, host, user }: SshTarget, depth: number): void {
  if (depth > MAX_HOPS) {
    throw new ProvisioningError('ssh_config_invalid', `The way to ${name} leads through ${name} itself`, {
      hint: `Exempt the jump host in the SSH configuration, as in \`Host * !${name}\`.`,
    });
  }
  // Refuse special characters, since host and user reach known_hosts files and the shell that runs a ProxyCommand or `Match exec`.
  const isPlainHost = /^[\p{L}\p{N}_:][\p{L}\p{N}_.:%+=/@-]*$/u.test(host);
  if (isPlainHost && !/^-|[\p{Cc}'`";&<>|(){}]/u.test(user ?? '')) return;
  const what = isPlainHost
    ? `${JSON.stringify(user)} is not a login name`
    : `${JSON.stringify(host)} is not an address`;
  throw new ProvisioningError('ssh_config_invalid', `Cannot reach ${name}: ${what}`, { hint: 'Correct its settings.' });
}

/** The last of the hops, with those before it as its bastions. */
function jumpHost(option: Option, hops: string, { hostKeys: { store, strict } }: SshTarget): SshTarget | undefined {
  const file = typeof store === 'string' ? store : userKnownHosts();
  const acceptHint = (fingerprint: string): string =>
    `If ${fingerprint} is right, put this jump host's key in ${quote(file)}, in place of any other.`;
  let last: SshTarget | undefined;
  for (const text of hops.split(',')) {
    const hop = parseHop(option, text);
    last = { ...hop, name: hop.host, bastion: last, hostKeys: { expected: [], store: file, strict, acceptHint } };
  }
  return last;
}

const userKnownHosts = (): string => join(homedir(), '.ssh', 'known_hosts');
