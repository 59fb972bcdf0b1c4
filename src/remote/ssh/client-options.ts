import { quote } from '../../base/text/shell.js';
import { parseFingerprint, PublicKey } from './keys/public-key.js';
import type { Route } from './route.js';

export type ClientOption = [keyword: string, value: string];

/** Escapes each `%`, which OpenSSH would take for the start of a token. */
export const literal = (text: string): string => text.replaceAll('%', '%%');

/** A file's name as the value of an option. */
export const configPath = (file: string): string => `"${literal(file.replace(/["\\]/g, '\\$&'))}"`;

/** The options with which `ssh` offers and trusts the same keys as this tool. The caller adds host, port and user. */
export function keyOptions(route: Route): ClientOption[] {
  const { keyFile, selfContained } = route.target;
  const identities = keyFile === undefined ? route.identityFiles : [keyFile];
  const options: ClientOption[] = identities.map((file) => ['IdentityFile', configPath(file)]);
  for (const file of route.certificateFiles) options.push(['CertificateFile', configPath(file)]);
  if (keyFile !== undefined || selfContained || route.identitiesOnly) options.push(['IdentitiesOnly', 'yes']);
  return [...options, ...hostKeyOptions(route)];
}

function hostKeyOptions({ target, knownAs, knownHostsFiles, keywords }: Route): ClientOption[] {
  const { expected, store, strict } = target.hostKeys;
  if (expected.length > 0) {
    return [
      ['StrictHostKeyChecking', 'yes'],
      ['UserKnownHostsFile', '/dev/null'],
      ['KnownHostsCommand', `/bin/sh -c '${expected.map(knownHostsCommand).join('; ')}' sh %H %f %t %K`],
    ];
  }
  const options: ClientOption[] = [];
  if (strict) options.push(['StrictHostKeyChecking', 'yes']);
  if (keywords.has('hostkeyalias')) options.push(['HostKeyAlias', JSON.stringify(knownAs)]);
  if (typeof store === 'string')
    options.push(['UserKnownHostsFile', [store, ...knownHostsFiles].map(configPath).join(' ')]);
  return options;
}

/** A shell command that prints the known_hosts line for a key. Unlike a file, it also works from a fingerprint. */
function knownHostsCommand(text: string): string {
  const key = PublicKey.parse(text);
  if (key && /^[\w@.+/= -]+$/.test(key.text)) return `echo "$1 ${key.text}"`;
  return `[ "$2" != ${key?.fingerprint ?? parseFingerprint(text) ?? 'unreadable'} ] || echo "$1 $3 $4"`;
}

/** One ProxyCommand for the whole chain of bastions, with their options inside it. */
export function proxyOptions({ bastion, proxyCommand }: Route): ClientOption[] {
  if (!bastion) return proxyCommand === undefined ? [] : [['ProxyCommand', proxyCommand]];
  const words = [
    ...asArguments([...keyOptions(bastion), ...proxyOptions(bastion)]),
    ...['-l', bastion.user, '-p', String(bastion.port), bastion.host],
  ];
  return [['ProxyCommand', `ssh -W '[%h]:%p' ${literal(words.map(quote).join(' '))}`]];
}

export const asArguments = (options: ClientOption[]): string[] => options.flatMap((option) => ['-o', option.join('=')]);
