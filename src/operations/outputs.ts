import { hasCode, ProvisioningError, toProvisioningError } from '../errors/error.js';
import { refusal, type Problems } from '../errors/problems.js';
import { childOf, formatPath, type Tree } from '../load/tree.js';
import type { Path } from '../load/references/deferred.js';
import { parsePath } from '../load/references/parse.js';
import { firstRoleOf } from '../settings/infra.js';
import { targetOf } from '../settings/target.js';
import { factsFor, firstThatAnswers, outputsOf, storedOf } from '../steps/outputs.js';
import type { Run } from '../steps/run.js';
import { observeProviders } from './converge.js';
import { presentInstalls, presentServers, selectsAll, selectServers, type Selectors } from './select.js';

export interface OutputItem {
  /** As a reference would name it. */
  path: string;
  value: string;
}

/** `ring.id` and `ring id` are short for `clusters.ring.outputs.id`. */
export function outputPath(run: Run, words: string[]): Path {
  const path = words.length === 0 ? [] : parsePath(words.join('.'));
  if (!path)
    throw refusal('usage', `"${words.join(' ')}" is not a path`, {
      hint: 'Write it as in a reference: clusters.NAME.outputs.KEY.',
    });
  const [first, ...rest] = path;
  if (first === undefined || first === 'servers' || first === 'clusters') return path;
  if (run.infra.servers.has(String(first)) && !run.infra.clusters.has(String(first))) return ['servers', ...path];
  return ['clusters', first, 'outputs', ...(rest[0] === 'outputs' ? rest.slice(1) : rest)];
}

export function namesOneValue(path: Path): boolean {
  return path[0] === 'clusters' ? path.length > 3 : path.length > 5 || (path.length === 3 && path[2] !== 'taskservs');
}

export async function readOutput(run: Run, path: Path, selectors: Selectors, problems: Problems): Promise<OutputItem> {
  const reference = { path, locate: () => undefined };
  const target = problems.attempt(() => targetOf(run.infra, reference));
  const selected = new Set(problems.attempt(() => selectServers([...run.infra.servers.values()], selectors)));
  if (problems.size === 0 && path[0] === 'servers' && ![...selected].some(({ hostname }) => hostname === path[1]))
    problems.add('no_match', `${String(path[1])} is not among the selected servers`);
  await observeProviders(run, problems, []);
  const facts = await factsFor(run, [reference], undefined, selectsAll(selectors) ? undefined : selected);
  const value =
    target?.kind === 'address' ? facts.address?.(target.server, target.which) : facts.outputs?.get(formatPath(path));
  if (value !== undefined) return { path: formatPath(path), value };
  throw new ProvisioningError('server_missing', `${String(path[1])} does not exist`);
}

/** Every address and output below `prefix`, and the servers that could not be asked for theirs. */
export async function readOutputs(
  run: Run,
  prefix: Path,
  selectors: Selectors,
  problems: Problems,
): Promise<{ items: OutputItem[]; tree: Tree; errors: ProvisioningError[] }> {
  const servers = problems.attempt(() => selectServers(presentServers(run), selectors)) ?? [];
  await observeProviders(run, problems, []);
  const isWanted = (path: Path): boolean => path.every((key, index) => index >= prefix.length || key === prefix[index]);
  const errors: ProvisioningError[] = [];
  const groups: [Path, () => Promise<Iterable<[string, string]>>][] = [
    ...[...run.infra.clusters.values()].map((cluster): (typeof groups)[number] => [
      ['clusters', cluster.name, 'outputs'],
      async () =>
        (
          await firstThatAnswers(
            run,
            firstRoleOf(cluster).filter(({ server }) => servers.includes(server)),
          )
        )?.outputs ?? [],
    ]),
    ...servers.map((server): (typeof groups)[number] => [
      ['servers', server.hostname],
      () => {
        const machine = run.fleet.machineOf(server);
        const addresses = Object.entries({ public_ip: machine?.publicIp, private_ip: machine?.privateIp });
        return Promise.resolve(addresses.filter((pair): pair is [string, string] => pair[1] !== undefined));
      },
    ]),
    ...presentInstalls(servers.filter(({ maintenance }) => !maintenance))
      .filter(({ kind }) => kind === 'taskserv')
      .map((install): (typeof groups)[number] => [
        ['servers', install.server.hostname, 'taskservs', install.name, 'outputs'],
        async () => {
          const stored = await storedOf(run, install);
          return stored?.record.state === 'done' ? outputsOf(run, stored, install) : [];
        },
      ]),
  ];
  const wanted = groups.filter(([path]) => isWanted(path));
  if (wanted.length === 0 && prefix.length > 0) throw refusal('no_match', `the settings have no ${formatPath(prefix)}`);
  const read = async ([path, get]: (typeof groups)[number]): Promise<[Path, string][]> => {
    try {
      return [...(await get())]
        .map(([key, value]): [Path, string] => [[...path, key], value])
        .filter(([full]) => isWanted(full));
    } catch (error) {
      if (!hasCode(error, 'output_unavailable')) errors.push(toProvisioningError(error));
      return [];
    }
  };
  const found = (await Promise.all(wanted.map(read))).flat();
  const tree: Tree = {};
  for (const [path, value] of found) {
    const parent = path.slice(0, -1).reduce<Tree>((node, key) => (node[key] = childOf(node, key) ?? {}) as Tree, tree);
    parent[path.at(-1) ?? ''] = value;
  }
  return { items: found.map(([path, value]) => ({ path: formatPath(path), value })), tree, errors };
}
