import { Problems, refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Library } from '../config/library/library.js';
import { serverProviders } from '../providers/registry.js';
import { asText } from '../config/references/deferred.js';
import { shortPath, type Screen } from '../report/style.js';
import { factTable, table } from '../report/table.js';
import { variableTable } from '../report/variables.js';
import type { Infra } from '../config/settings/infra.js';
import { loadInfra } from '../config/settings/load.js';
import { findSettings } from '../config/settings/locate.js';
import { oneLine } from '../base/text/printable.js';
import { classNames, loadClass, requireClass, type ClusterClass } from '../config/topologies/class.js';
import { defaultsOf } from '../config/topologies/server.js';
import { defaultReplicas, describeReplicas } from '../config/topologies/summary.js';
import { schemasAt } from '../config/topologies/variables.js';
import type { Call, Command } from './call.js';
import { tableResult } from './result.js';

/** Outside an infra, and in one with mistakes, the library can still be browsed. */
async function browse({ flags }: Call): Promise<Pick<Infra, 'library' | 'settings'>> {
  const file = findSettings(flags.infra);
  return file === undefined ? { library: new Library(undefined, []), settings: {} } : loadInfra(file, new Problems());
}

interface ClassItem extends Pick<ClusterClass, 'name' | 'library' | 'file'> {
  version: string;
  description: string | null;
  topologies: string[];
}

function itemOf({ name, library, file, definition }: ClusterClass, { topologies = {} }: Infra['settings']): ClassItem {
  const { version, description = null } = definition;
  const uses = Object.keys(topologies).filter((each) => topologies[each]?.class === name);
  return { name, version, description, library, file, topologies: uses };
}

export const list: Command = async (call) => {
  const { library, settings } = await browse(call);
  const items = classNames(library).flatMap((name) => {
    const found = new Problems().attempt(() => loadClass(library, name));
    if (!found)
      call.caller.events.warn(`the class ${name} has mistakes, which "provisioning class show ${name}" lists`);
    return found ? [itemOf(found, settings)] : [];
  });
  return tableResult(items, {
    NAME: 'name',
    VERSION: 'version',
    LIBRARY: 'library',
    'USED BY': ({ topologies }) => topologies.join(', ') || null,
    DESCRIPTION: ({ description }) => description ?? '',
  });
};

export const show: Command = async (call) => {
  const { library, settings } = await browse(call);
  const { provider } = call.flags;
  const found = requireClass(library, call.args[0] ?? '');
  const { definition } = found;
  const type = provider === undefined ? undefined : providerTypeOf(provider, settings);
  const schemas = Object.entries(schemasAt(definition, type)).map(
    ([name, schema]) => [name, schema.secret && schema.default ? { ...schema, default: '***' } : schema] as const,
  );
  const pools = Object.entries(definition.pools).map(
    ([name, { description, replicas }]) => [name, { description, replicas }] as const,
  );
  const item = {
    ...itemOf(found, settings),
    variables: Object.fromEntries(schemas),
    pools: Object.fromEntries(pools),
    clusters: Object.keys(definition.clusters ?? {}),
    providers: Object.keys(definition.providers ?? {}),
    defaults: defaultsOf(definition, type ?? ''),
  };
  const facts = {
    Library: [`${item.library} (${shortPath(item.file)})`],
    Clusters: item.clusters,
    'Server defaults': Object.entries(item.defaults).map(([key, value]) => `${key}: ${asText(value)}`),
    'Details for --provider': provider === undefined ? item.providers : [],
    'Used by': item.topologies,
  };
  const poolRows = pools.map(([name, { description = '', replicas }]) =>
    [name, describeReplicas(replicas), String(defaultReplicas(replicas)), description].map(oneLine),
  );
  const text = (out: Screen): string[] => [
    oneLine(`${item.name} ${item.version}${item.description ? `: ${item.description}` : ''}`),
    '',
    ...factTable(out, facts, (values) => values.join(', ')),
    '',
    ...table(out, poolRows, ['POOL', 'REPLICAS', 'DEFAULT', 'MEANING']),
    ...variableTable(out, item.variables),
  ];
  return { data: { ...item, items: [item] }, text };
};

function providerTypeOf(provider: string, { providers = {} }: Infra['settings']): string {
  if (Object.hasOwn(providers, provider)) return providers[provider]?.type ?? provider;
  if (serverProviders.includes(provider)) return provider;
  throw refusal('unknown_provider', `unknown provider "${provider}"`, { hint: suggest(provider, serverProviders) });
}
