// `init --from-inventory`: turns an Ansible inventory into static servers.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Document, visit } from 'yaml';
import { refusal } from '../base/errors/problems.js';
import { parseJson } from '../base/text/json.js';
import { list } from '../base/text/words.js';
import { childOf, entriesOf, isTree, textsIn, valueAt, type Tree } from '../config/yaml/tree.js';
import { schemaLine } from './editor-schemas.js';
import { refuseExisting, uniqueName, writeNew } from './scaffold.js';

const SSH_CONNECTIONS = /^(ansible\.builtin\.)?(ssh|smart|paramiko(_ssh)?)$/;
const JUMP = /^(?:-J\s*|-o\s*["']?ProxyJump[= ])([\w.@:[\]-]+)["']?$/;

/** Returns the files that it wrote, and a sentence for each thing that it left out. */
export async function initFromInventory(folder: string, file: string): Promise<{ files: string[]; leftOut: string[] }> {
  refuseExisting(folder);
  const inventory = await readInventory(resolve(file));
  const groups = groupsByHost(inventory);
  const servers = new Map<string, Tree>();
  const leftOut: string[] = [];
  const unusedNames = new Set<string>();
  for (const [host, labels] of groups) {
    const variables = new Map(entriesOf(valueAt(inventory, '_meta', 'hostvars', host)) as [string, unknown][]);
    const connection =
      take(variables, 'ansible_connection') ??
      (host === 'localhost' && !variables.has('ansible_host') ? 'local' : 'ssh');
    if (!SSH_CONNECTIONS.test(connection)) {
      leftOut.push(`the host ${host}, whose connection is ${connection} and not SSH`);
      continue;
    }
    const hostname = hostnameFor(host, servers);
    servers.set(hostname, serverOf(host, variables, labels));
    if (hostname !== host) leftOut.push(`the name ${host}, which cannot be a hostname. That server is ${hostname}`);
    for (const name of variables.keys()) unusedNames.add(name);
  }
  if (servers.size === 0) throw refusal('no_match', `${file} has no host that is reached over SSH`);
  // Only the names are told, since the values may be secret.
  if (unusedNames.size > 0) leftOut.push(`the variables ${list([...unusedNames].sort(), 40)}`);

  const settings = { name: uniqueName(folder), verify: true, defaults_servers: { provider: 'static' }, servers };
  const document = new Document(settings);
  visit(document, { Map: (_, node, path) => void (node.flow = path.length > 5) });
  const text = `${schemaLine(folder, 'settings')}\n${document.toString({ lineWidth: 0 })}`;
  return { files: writeNew(folder, { 'settings.yaml': text }), leftOut };
}

async function readInventory(path: string): Promise<unknown> {
  if (!existsSync(path)) throw refusal('unreadable_file', `cannot read ${path}: it does not exist`);
  const { execa } = await import('execa');
  // Without these, Ansible takes a file that it cannot parse for an empty one.
  const env = {
    ANSIBLE_INVENTORY_UNPARSED_FAILED: 'true',
    ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED: 'true',
    ANSIBLE_NOCOLOR: '1',
  };
  const { code, failed, stdout, stderr } = await execa('ansible-inventory', ['--inventory', path, '--list'], {
    env,
    stdin: 'ignore',
    reject: false,
  });
  if (code === 'ENOENT')
    throw refusal('missing_program', 'ansible-inventory is not on PATH', { hint: 'It comes with ansible-core.' });
  const inventory = failed ? undefined : parseJson(stdout);
  if (isTree(inventory)) return inventory;
  throw refusal('unreadable_file', `ansible-inventory cannot read ${path}`, {
    details: stderr.split('\n').filter(Boolean).slice(0, 10),
  });
}

/** By host, the groups that it is in, also through other groups. */
function groupsByHost(inventory: unknown): Map<string, Set<string>> {
  const byHost = new Map<string, Set<string>>();
  const walk = (group: string, outer: string[]): void => {
    const groups = ['all', 'ungrouped'].includes(group) ? outer : [...outer, group];
    for (const host of textsIn(valueAt(inventory, group, 'hosts')))
      byHost.set(host, new Set([...(byHost.get(host) ?? []), ...groups]));
    for (const child of textsIn(valueAt(inventory, group, 'children'))) walk(child, groups);
  };
  walk('all', []);
  return byHost;
}

/** Removes and returns the first of these variables that has a plain value. A template or a vault's text stays. */
function take(variables: Map<string, unknown>, ...names: string[]): string | undefined {
  for (const name of names) {
    const value = childOf(variables.get(name), '__ansible_unsafe') ?? variables.get(name);
    if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'boolean') continue;
    if (/\{[{%]/.test(String(value))) continue;
    variables.delete(name);
    return String(value);
  }
  return undefined;
}

function serverOf(host: string, variables: Map<string, unknown>, groups: Set<string>): Tree {
  const hasJump = JUMP.test(textsIn(variables.get('ansible_ssh_common_args')).join());
  const ssh = {
    user: take(variables, 'ansible_user', 'ansible_ssh_user'),
    port: Number(take(variables, 'ansible_port', 'ansible_ssh_port')) || undefined,
    key: take(variables, 'ansible_ssh_private_key_file', 'ansible_private_key_file'),
    bastion: hasJump ? JUMP.exec(take(variables, 'ansible_ssh_common_args') ?? '')?.[1] : undefined,
  };
  const becomes = take(variables, 'ansible_become');
  return {
    network_public_ip: take(variables, 'ansible_host', 'ansible_ssh_host') ?? host,
    ssh: Object.values(ssh).some(Boolean) ? ssh : undefined,
    sudo: /^(false|no|off|0)$/i.test(becomes ?? '') ? false : undefined,
    labels: groups.size > 0 ? new Map([...groups].sort().map((group) => [group, true])) : undefined,
  };
}

function hostnameFor(host: string, taken: Map<string, Tree>): string {
  const stem =
    host
      .replace(/[^\w.-]+|\.\.+/g, '-')
      .slice(0, 58)
      .replace(/^[._-]+|[.-]+$/g, '') || 'server';
  let hostname = stem;
  for (let number = 2; taken.has(hostname); number++) hostname = `${stem}-${number}`;
  return hostname;
}
