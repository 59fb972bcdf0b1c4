import { dirname, join } from 'node:path';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Library } from '../config/library/library.js';
import type { Kind } from '../config/library/package.js';
import { copySchemasIfNeeded } from './editor-schemas.js';
import { newPackage } from './scaffold.js';
import { presentInstalls, selectsAll, selectServers } from '../config/settings/select.js';
import { shortPath, type Screen } from '../report/style.js';
import { factTable } from '../report/table.js';
import { variableTable } from '../report/variables.js';
import type { Install } from '../config/settings/infra.js';
import { findSettings, requireSettings } from '../config/settings/locate.js';
import { actionsAmong } from '../packages/action.js';
import { oneLine } from '../base/text/printable.js';
import { list as listWords } from '../base/text/words.js';
import type { Call } from './call.js';
import { tableResult, type Result } from './result.js';

/** Outside an infra, and in one with mistakes, the library can still be browsed. */
async function openLibrary(call: Call, kind: Kind): Promise<{ library: Library; installs: Install[] }> {
  if (findSettings(call.flags.infra) === undefined) return { library: new Library(undefined, []), installs: [] };
  const { infra } = await call.open({ offline: true });
  const servers = selectServers([...infra.servers.values()], call.selectors);
  return { library: infra.library, installs: presentInstalls(servers).filter((each) => each.kind === kind) };
}

export async function list(call: Call, kind: Kind): Promise<Result> {
  const { library, installs } = await openLibrary(call, kind);
  const used = installs.map(({ name }) => name);
  const usedPackages = installs.map(({ packageName }) => packageName);
  const unused = selectsAll(call.selectors) ? library.names(kind).filter((name) => !usedPackages.includes(name)) : [];
  const items = [...new Set([...used, ...unused])].map((name) => {
    const uses = installs.filter((install) => install.name === name);
    const packageName = uses[0]?.packageName ?? name;
    const found = library.find(kind, packageName, call.problems);
    const { version = null, description = null } = found?.manifest ?? {};
    return {
      name,
      package: packageName,
      version,
      description,
      library: found?.library ?? null,
      servers: uses.map(({ server }) => server.hostname),
    };
  });
  return tableResult(items, {
    NAME: 'name',
    VERSION: 'version',
    LIBRARY: 'library',
    'USED ON': ({ servers }) => (servers.length > 2 ? `${servers.length} servers` : servers.join(', ') || null),
    DESCRIPTION: ({ description }) => description ?? '',
  });
}

export async function show(call: Call, kind: Kind): Promise<Result> {
  const [name = ''] = call.args;
  const { library, installs } = await openLibrary(call, kind);
  const uses = installs.filter((install) => install.name === name || install.packageName === name);
  const found = uses[0]?.package ?? library.find(kind, name, call.problems);
  if (!found)
    throw refusal('no_match', `no library has the ${kind} "${name}"`, { hint: suggest(name, library.names(kind)) });
  const files = found.profiles.flatMap((profile) => library.folders.read(join(found.folder, profile)));
  const actions = actionsAmong(files, found.manifest);
  const described = actions.map((action) =>
    [action, found.manifest.actions?.[action]?.description].filter(Boolean).join(': '),
  );
  const servers = uses.map(({ server }) => server.hostname);
  const { manifest, ...rest } = found;
  const item = { ...rest, ...manifest, actions, servers };
  const facts = {
    Library: [`${item.library} (${shortPath(item.folder)})`],
    Profiles: item.profiles,
    Roles: item.roles,
    Requires: Object.entries(item.requires ?? {}).map((pair) => pair.join(' ')),
    Provides: item.provides,
    Conflicts: item.conflicts,
    Outputs: Object.entries(item.outputs ?? {}).map(([key, { secret }]) => (secret ? `${key} (secret)` : key)),
    Services: Object.keys(item.services ?? {}),
    Actions: described,
    'Used on': item.servers,
  };
  const text = (screen: Screen): string[] => [
    oneLine(`${item.name} ${item.version ?? ''}`).trim() + (item.description ? `: ${oneLine(item.description)}` : ''),
    '',
    ...factTable(screen, facts, (values) => listWords(values, 12)),
    ...variableTable(screen, item.vars ?? {}),
  ];
  return { data: { ...item, items: [item] }, text };
}

export function create({ args: [name = ''], flags }: Call, kind: Kind): Result {
  const infra = dirname(requireSettings(flags.infra));
  const files = [...newPackage(infra, kind, name), ...copySchemasIfNeeded(infra)];
  const next = `Add "${name}" to a server's ${kind}s, then run "provisioning ${kind} install ${name}".`;
  return { data: { files }, text: () => [...files.map((file) => `Wrote ${oneLine(shortPath(file))}`), '', next] };
}
