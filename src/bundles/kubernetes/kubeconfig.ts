import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { messageOf, ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import { readSource } from '../../config/yaml/source.js';
import type { Tree } from '../../config/yaml/tree.js';
import { listAt, textAt, treeAt } from './object.js';

interface Kubeconfig {
  /** Where it came from, as shown in messages. */
  origin: string;
  content: unknown;
  /** Where its relative paths start. Unset if it came from a server, and so may name no local file or program. */
  folder?: string;
}

export interface Credentials {
  authorization?: string;
  cert?: string;
  key?: string;
}

/** How to reach one cluster as one user. */
export interface ClusterConfig {
  /** The context that it comes from. */
  context: string;
  server: URL;
  ca: string | undefined;
  serverName: string | undefined;
  insecure: boolean;
  credentials: Credentials;
  /** `exec` as written, and the folder that a relative command starts at. */
  plugin: { settings: Tree; folder: string } | undefined;
  impersonation: Record<string, string | string[]>;
}

export function readKubeconfig(file: string): Kubeconfig {
  return { ...parseKubeconfig(readSource(file).text, file), folder: dirname(file) };
}

export function parseKubeconfig(text: string, origin: string): Kubeconfig {
  try {
    return { origin, content: parse(text, { logLevel: 'error' }) };
  } catch {
    // Drop the parser's message, since it quotes a line, which may hold a key.
    throw invalid(`${origin} is not valid YAML`);
  }
}

/** Resolves a context. As with kubectl, the first file that sets something wins, but there is no default cluster. */
export function accessFrom(configs: Kubeconfig[], wantedContext: string | undefined): ClusterConfig {
  const origins = configs.map(({ origin }) => origin).join(', ');
  const find = (section: string, name: string): Entry => {
    const all = configs.flatMap((config) => listAt(config.content, `${section}s`).map((entry) => ({ config, entry })));
    const found = all.find(({ entry }) => String(entry.name) === name);
    if (found) return new Entry(treeAt(found.entry, section), found.config);
    const names = all.map(({ entry }) => String(entry.name));
    throw invalid(`${origins} has no ${section} "${name}"`, suggest(name, names));
  };
  const contextName = wantedContext ?? configs.map(({ content }) => textAt(content, 'current-context')).find(Boolean);
  if (!contextName) throw invalid(`${origins} names no current context`, 'Choose one with --context.');
  const context = find('context', contextName);
  const cluster = find('cluster', context.text('cluster') ?? '');
  const userName = context.text('user');
  const user = userName === undefined ? new Entry({}, cluster.config) : find('user', userName);

  const address = cluster.text('server') ?? '';
  if (!/^https?:\/\//.test(address) || !URL.canParse(address)) {
    throw invalid(`the context ${contextName} of ${origins} has no server URL`);
  }
  cluster.refuse('proxy-url', 'Use a context that reaches the cluster directly, or "cluster:" in the bundle.');
  user.refuse('auth-provider', 'Use an exec plugin, such as kubelogin.');
  const headers = {
    'impersonate-user': user.text('as'),
    'impersonate-uid': user.text('as-uid'),
    'impersonate-group': user.settings['as-groups'],
  };
  return {
    context: contextName,
    server: new URL(address),
    ca: cluster.pem('certificate-authority'),
    serverName: cluster.text('tls-server-name'),
    insecure: cluster.settings['insecure-skip-tls-verify'] === true,
    credentials: {
      authorization: authorizationOf(user),
      cert: user.pem('client-certificate'),
      key: user.pem('client-key'),
    },
    plugin: user.settings.exec ? { settings: treeAt(user.settings, 'exec'), folder: user.folder('exec') } : undefined,
    impersonation: Object.fromEntries(
      Object.entries(headers).filter(([, value]) => value),
    ) as ClusterConfig['impersonation'],
  };
}

function authorizationOf(user: Entry): string | undefined {
  const token = user.file('tokenFile')?.trim() ?? user.text('token');
  if (token) return `Bearer ${token}`;
  const name = user.text('username');
  return name && `Basic ${Buffer.from(`${name}:${user.text('password') ?? ''}`).toString('base64')}`;
}

/** A context, cluster or user, with the file that it came from. */
class Entry {
  constructor(
    readonly settings: Tree,
    readonly config: Kubeconfig,
  ) {}

  text(key: string): string | undefined {
    const value = this.settings[key];
    return typeof value === 'number' ? String(value) : textAt(value) || undefined;
  }

  pem(key: string): string | undefined {
    const inline = this.text(`${key}-data`);
    return inline === undefined ? this.file(key) : Buffer.from(inline, 'base64').toString();
  }

  file(key: string): string | undefined {
    const path = this.text(key);
    if (path === undefined) return undefined;
    const file = resolve(this.folder(key), path);
    try {
      return readFileSync(file, 'utf8');
    } catch (error) {
      throw invalid(`cannot read the ${key} of ${this.config.origin}: ${messageOf(error)}`);
    }
  }

  folder(key: string): string {
    if (this.config.folder !== undefined) return this.config.folder;
    throw invalid(`${this.config.origin} has "${key}", but may name no file or program of this machine`);
  }

  refuse(key: string, hint: string): void {
    if (this.settings[key]) throw invalid(`${this.config.origin} has "${key}", which is not supported`, hint);
  }
}

function invalid(message: string, hint?: string): ProvisioningError {
  return new ProvisioningError('kubeconfig_invalid', message, { hint });
}
