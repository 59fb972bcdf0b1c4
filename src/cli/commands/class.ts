import { Problems, refusal } from '../../errors/problems.js';
import { suggest } from '../../errors/suggest.js';
import { Library } from '../../library/library.js';
import { builtInProviders } from '../../providers/registry.js';
import { asText } from '../../load/references/deferred.js';
import { shortPath } from '../../report/style.js';
import { table } from '../../report/table.js';
import { variableTable } from '../../report/variables.js';
import type { Infra } from '../../settings/infra.js';
import { loadInfra } from '../../settings/load.js';
import { findSettings } from '../../settings/locate.js';
import { oneLine } from '../../text/printable.js';
import { classNames, loadClass, requireClass, type ClusterClass } from '../../settings/topologies/class.js';
import { defaultsOf } from '../../settings/topologies/server.js';
import { defaultReplicas, describeReplicas } from '../../settings/topologies/summary.js';
import { schemasAt } from '../../settings/topologies/variables.js';
import type { Call, Handler } from '../call.js';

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

export const list: Handler = async (call) => {
  const { library, settings } = await browse(call);
  const items = classNames(library).flatMap((name) => {
    const found = new Problems().attempt(() => loadClass(library, name));
    if (!found)
      call.printer.events.warn(`the class ${name} has mistakes, which "provisioning class show ${name}" lists`);
    return found ? [itemOf(found, settings)] : [];
  });
  const rows = items.map(({ name, version, library: from, topologies, description }) =>
    [name, version, from, topologies.join(', ') || '-', description ?? ''].map(oneLine),
  );
  call.printer.result({ items }, () =>
    table(call.printer.out, rows, ['NAME', 'VERSION', 'LIBRARY', 'USED BY', 'DESCRIPTION']),
  );
};

export const show: Handler = async (call) => {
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
  const factRows = Object.entries(facts).flatMap(([label, values]) =>
    values.length > 0 ? [[label, oneLine(values.join(', '))]] : [],
  );
  const poolRows = pools.map(([name, { description = '', replicas }]) =>
    [name, describeReplicas(replicas), String(defaultReplicas(replicas)), description].map(oneLine),
  );
  const { out } = call.printer;
  call.printer.result({ ...item, items: [item] }, () => [
    oneLine(`${item.name} ${item.version}${item.description ? `: ${item.description}` : ''}`),
    '',
    ...table(out, factRows),
    '',
    ...table(out, poolRows, ['POOL', 'REPLICAS', 'DEFAULT', 'MEANING']),
    ...variableTable(out, item.variables),
  ]);
};

function providerTypeOf(provider: string, { providers = {} }: Infra['settings']): string {
  if (Object.hasOwn(providers, provider)) return providers[provider]?.type ?? provider;
  if (builtInProviders.includes(provider)) return provider;
  throw refusal('unknown_provider', `unknown provider "${provider}"`, { hint: suggest(provider, builtInProviders) });
}
