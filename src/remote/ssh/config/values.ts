import { createHash } from 'node:crypto';
import { homedir, hostname } from 'node:os';
import { localAccount } from '../../../base/this-machine.js';
import type { SshTarget } from '../types.js';
import { invalidOption, type Option } from './file.js';

const SECONDS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

export type Tokens = Record<string, string | undefined>;

export const localUser = (): string => localAccount()?.username ?? process.env.USER ?? 'root';

/** The `%` tokens of ssh_config(5), for paths. */
export function pathTokens(alias: string, host: string, port: number, user: string, keyAlias = alias): Tokens {
  const local = hostname();
  return {
    C: createHash('sha1').update(`${local}${host}${port}${user}`).digest('hex'),
    d: homedir(),
    h: host,
    i: String(process.getuid?.()),
    k: keyAlias,
    L: local.split('.')[0],
    l: local,
    n: alias,
    p: String(port),
    r: user,
    u: localUser(),
  };
}

/** Fills in `%x` and `${NAME}`. */
export function expand(option: Option, text: string, tokens: Tokens): string {
  return text.replace(/%(.?)|\$\{(\w+)\}/g, (whole, token: string, variable: string | undefined) => {
    if (token === '%') return '%';
    const value = variable ? process.env[variable] : tokens[token];
    if (value === undefined) throw invalidOption(option, `${whole} in ${text} stands for nothing`);
    return value;
  });
}

export function parsePort(option: Option, text: string): number {
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65_535) throw invalidOption(option, `${text} is not a port`);
  return port;
}

/** A count, or a time such as `90` or `1m30s` in seconds. Undefined for 0 and `none`, which ask for no limit. */
export function parseAmount(option: Option | undefined): number | undefined {
  const text = option?.values[0]?.toLowerCase();
  if (option === undefined || text === undefined || text === 'none') return undefined;
  if (!/^\d+([smhdw]\d+)*[smhdw]?$/.test(text)) throw invalidOption(option, `${text} is not a number or a time`);
  const parts = [...text.matchAll(/(\d+)(\D?)/g)];
  return parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS[unit] ?? 1), 0) || undefined;
}

/** `[ssh://][USER@]HOST[:PORT]`, with brackets around an IPv6 address. */
export function parseHop(option: Option, text: string): Pick<SshTarget, 'host' | 'user' | 'port'> {
  const match = /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[([^\]]+)\]|([^:@[\]/]+))(?::([^:/]+))?\/?$/.exec(text);
  const host = match?.[2] ?? match?.[3];
  if (!match || host === undefined) throw invalidOption(option, `the jump host "${text}" is not [USER@]HOST[:PORT]`);
  return { host, user: match[1], port: match[4] === undefined ? undefined : parsePort(option, match[4]) };
}
