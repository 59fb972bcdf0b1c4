import { hasCode, ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { readInstall, type Workspace } from '../hosts/workspace.js';
import { asText, type Path } from '../config/references/deferred.js';
import { parsePath } from '../config/references/parse.js';
import { childOf, formatPath, type Tree } from '../config/yaml/tree.js';
import { firstThatAnswers, readOutput, readOutputs, sourcesOf } from '../packages/outputs.js';
import { askProviders } from '../planner/context.js';
import { firstRoleOf, type Infra, type Install, type Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { targetOf, type Target } from '../config/settings/target.js';
import { oneLine, printable } from '../base/text/printable.js';
import type { Command } from './call.js';
import { readBalancerValue } from '../packages/balancer-values.js';

/** Values that lie below one path, and the way to read them. */
interface Group {
  path: Path;
  read(): Promise<Iterable<[key: string, value: string | undefined]>> | Iterable<[string, string | undefined]>;
}

export const output: Command = async (call) => {
  const { flags, problems } = call;
  const workspace = await call.open();
  const { infra } = workspace;
  const path = pathOf(infra, call.args);
  const target = namesOneValue(path)
    ? problems.attempt(() => targetOf(infra, { path, locate: () => undefined }))
    : undefined;
  const servers = call.servers(workspace);
  await askProviders(workspace, problems);
  const show = (value: string): string => (flags.showSecrets ? value : workspace.events.masker.text(value));

  if (target) {
    const item = { path: formatPath(path), value: await readOne(workspace, path, target, servers) };
    // A shell step that captured *** would go on with a wrong value.
    if (show(item.value) !== item.value)
      throw refusal('secret_output', `${item.path} is secret`, { hint: '--show-secrets prints it.' });
    return {
      data: { ...item, items: [item] },
      text: ({ width }) => [width === Infinity ? item.value : printable(item.value)],
    };
  }

  const { found, errors } = await readAll(groupsOf(workspace, servers), path);
  const items = found.map(([full, value]) => ({ path: formatPath(full), value: show(value) }));
  const tree: Tree = {};
  for (const [full, value] of found) {
    const parent = full.slice(0, -1).reduce<Tree>((node, key) => (node[key] = childOf(node, key) ?? {}) as Tree, tree);
    parent[full.at(-1) ?? ''] = show(value);
  }
  return {
    data: { items, outputs: tree },
    text: () => items.map((item) => oneLine(`${item.path} = ${item.value}`)),
    failures: errors.map((error) => ({ error })),
  };
};

/** `ring.id` and `ring id` are short for `clusters.ring.outputs.id`. */
function pathOf(infra: Infra, words: string[]): Path {
  const path = words.length === 0 ? [] : parsePath(words.join('.'));
  if (!path)
    throw refusal('usage', `"${words.join(' ')}" is not a path`, {
      hint: 'Write it as in a reference: clusters.NAME.outputs.KEY.',
    });
  const [first, ...rest] = path;
  if (first === undefined || first === 'servers' || first === 'clusters' || first === 'load_balancers') return path;
  if (infra.servers.has(String(first)) && !infra.clusters.has(String(first))) return ['servers', ...path];
  return ['clusters', first, 'outputs', ...(rest[0] === 'outputs' ? rest.slice(1) : rest)];
}

function namesOneValue(path: Path): boolean {
  if (path[0] === 'clusters') return path.length > 3;
  if (path[0] === 'load_balancers') return path.length > (path[2] === 'endpoints' ? 3 : 2);
  return path.length > 5 || (path.length === 3 && path[2] !== 'taskservs');
}

async function readOne(workspace: Workspace, path: Path, target: Target, selected: Server[]): Promise<string> {
  const sources = sourcesOf(target).filter(({ server }) => selected.includes(server));
  let value: string | undefined;
  if (target.kind === 'address' && selected.includes(target.server))
    value = workspace.fleet.facts.address?.(target.server, target.which);
  else if (target.kind === 'balancer')
    value = asText(await readBalancerValue(workspace, target, { locate: () => undefined }));
  else if ('key' in target && sources.length > 0)
    value = await readOutput(workspace, { path, locate: () => undefined }, sources, target.key);
  else throw refusal('no_match', `what has ${formatPath(path)} is not among the selected servers`);
  if (value === undefined) throw new ProvisioningError('server_missing', `${String(path[1])} does not exist`);
  return value;
}

function groupsOf(workspace: Workspace, servers: Server[]): Group[] {
  const selected = new Set(servers);
  const outputsOf = async (install: Install): Promise<Iterable<[string, string]>> => {
    const stored = await readInstall(workspace, install);
    return stored?.record.state === 'done' ? readOutputs(workspace, stored, install) : [];
  };
  const ofClusters = [...workspace.infra.clusters.values()].map((cluster): Group => ({
    path: ['clusters', cluster.name, 'outputs'],
    async read() {
      const sources = firstRoleOf(cluster).filter(({ server }) => selected.has(server));
      return (await firstThatAnswers(workspace, sources))?.outputs ?? [];
    },
  }));
  const ofServers = servers.map((server): Group => ({
    path: ['servers', server.hostname],
    read() {
      const machine = workspace.fleet.machineOf(server);
      return Object.entries({ public_ip: machine?.publicIp, private_ip: machine?.privateIp });
    },
  }));
  const ofTaskservs = presentInstalls(servers.filter(({ maintenance }) => !maintenance))
    .filter(({ kind }) => kind === 'taskserv')
    .map((install): Group => ({
      path: ['servers', install.server.hostname, 'taskservs', install.name, 'outputs'],
      read: () => outputsOf(install),
    }));
  const ofBalancers = [...workspace.infra.balancers.values()].flatMap((balancer): Group[] => {
    const read = async (which: 'address' | 'endpoints', port?: number): Promise<[string, string]> => {
      const value = await readBalancerValue(
        workspace,
        { kind: 'balancer', balancer, which, port },
        { locate: () => undefined },
      );
      return [String(port ?? which), asText(value)];
    };
    const path = ['load_balancers', balancer.name];
    return [
      { path, read: async () => [await read('address')] },
      {
        path: [...path, 'endpoints'],
        read: () => Promise.all(balancer.services.map(({ port }) => read('endpoints', port))),
      },
    ];
  });
  return [...ofClusters, ...ofServers, ...ofTaskservs, ...ofBalancers];
}

/** Every value below `prefix`, and why some could not be read. */
async function readAll(
  groups: Group[],
  prefix: Path,
): Promise<{ found: [Path, string][]; errors: ProvisioningError[] }> {
  const isWanted = (path: Path): boolean => path.every((key, index) => index >= prefix.length || key === prefix[index]);
  const wanted = groups.filter(({ path }) => isWanted(path));
  if (wanted.length === 0 && prefix.length > 0) throw refusal('no_match', `the settings have no ${formatPath(prefix)}`);
  const errors = new Set<ProvisioningError>();
  const read = async (group: Group): Promise<[Path, string][]> => {
    try {
      const values: [Path, string][] = [];
      for (const [key, value] of await group.read()) {
        const path = [...group.path, key];
        if (value !== undefined && isWanted(path)) values.push([path, value]);
      }
      return values;
    } catch (error) {
      if (!hasCode(error, 'output_unavailable', 'balancer_missing')) errors.add(toProvisioningError(error));
      return [];
    }
  };
  const found = (await Promise.all(wanted.map(read))).flat();
  return { found, errors: [...errors] };
}
