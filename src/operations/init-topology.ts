import { refusal } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import { Library } from '../library/library.js';
import { childOf, type Tree } from '../load/tree.js';
import { loadSchemaCompiler } from '../load/user-schema.js';
import { refuseExisting, schemaLine, uniqueName, writeNew } from './scaffold.js';
import { builtInProviders } from '../providers/registry.js';
import { asText, Deferred } from '../load/references/deferred.js';
import { oneLine } from '../text/printable.js';
import { list } from '../text/words.js';
import { requireClass, type ClusterClass } from '../settings/topologies/class.js';
import { defaultReplicas, describeReplicas } from '../settings/topologies/summary.js';
import { schemasAt, STAND_INS } from '../settings/topologies/variables.js';

const TOPOLOGY = 'main';

/** How each cloud's own tools find the credentials. */
const CREDENTIALS: Record<string, string> = {
  aws: "Credentials come from the AWS SDK's usual places.",
  cloudscale: 'The token comes from CLOUDSCALE_API_TOKEN.',
  hetzner: 'The token comes from HCLOUD_TOKEN.',
  upcloud: 'The token comes from UPCLOUD_TOKEN.',
};

/** Writes settings with one topology of a class. Returns the files. */
export async function initTopology(folder: string, className: string, wanted: string | undefined): Promise<string[]> {
  refuseExisting(folder);
  const found = requireClass(new Library(folder, []), className);
  const { version, pools } = found.definition;
  // The built-in packages need root, which a local server never gives.
  const isBuiltIn = found.library === 'built-in';
  const provider = wanted ?? (isBuiltIn ? 'container' : 'local');
  const usable = builtInProviders.filter((each) => each !== 'static' && !(isBuiltIn && each === 'local'));
  if (!usable.includes(provider)) {
    throw refusal('usage', `the class ${className} cannot run on the provider "${provider}"`, {
      hint: suggest(provider, usable),
    });
  }
  const schemas = schemasAt(found.definition, provider);
  const variables = await Promise.all(Object.entries(schemas).map(([name, schema]) => variableLines(name, schema)));
  const lines = [
    schemaLine(folder, 'settings'),
    '#',
    '#   provisioning apply',
    `#   provisioning topology scale ${TOPOLOGY} --pool ${Object.keys(pools).at(-1)} --replicas 3`,
    '#   provisioning destroy',
    '',
    '# Labels all that this infra owns. Keep it unique, and do not change it later.',
    `name: ${uniqueName(folder)}`,
    '',
    ...accountLines(found, provider, schemas),
    '# Any server key, for all servers.',
    'defaults_servers:',
    `  provider: ${provider}`,
    '',
    'topologies:',
    `  # Its servers are named ${TOPOLOGY}-POOL-N. "provisioning class show ${className}" describes the class.`,
    `  ${TOPOLOGY}:`,
    `    class: ${className}`,
    `    version: ^${version}`,
    '    pools:',
    ...Object.entries(pools).flatMap(([name, { description, replicas }]) => [
      ...(description ? [`      # ${oneLine(description)}`] : []),
      `      ${name}:`,
      `        replicas: ${asText(defaultReplicas(replicas))} # ${oneLine(describeReplicas(replicas))}`,
    ]),
    ...(variables.length > 0 ? ['    variables:', ...variables.flat().map((line) => `      ${line}`)] : []),
  ];
  return writeNew(folder, { 'settings.yaml': `${lines.join('\n')}\n` });
}

function accountLines({ definition }: ClusterClass, provider: string, schemas: Record<string, Tree>): string[] {
  if (STAND_INS.includes(provider)) return [];
  const region = provider === 'aws' ? childOf(schemas.region, 'default') : undefined;
  const keys = [
    ...(typeof region === 'string' ? [`    region: ${yamlOf(region)} # the same as the topology's`] : []),
    ...(definition.private_network
      ? ['    network: { range: 10.0.0.0/24 } # private; made with the first server']
      : []),
  ];
  return ['providers:', `  # ${CREDENTIALS[provider]}`, `  ${provider}:${keys.length > 0 ? '' : ' {}'}`, ...keys, ''];
}

/** What must be given or cannot change later is written out. The other variables are there to be uncommented. */
async function variableLines(name: string, schema: Tree): Promise<string[]> {
  const isRequired = !('default' in schema);
  const about = [
    asText(schema.description ?? '').replace(/[^.]$/, '$&.'),
    Array.isArray(schema.enum) ? `One of ${list(schema.enum.map(asText), 8, 'or')}.` : '',
    schema.immutable ? 'Fixed while servers exist.' : '',
    isRequired ? 'Required.' : '',
  ].filter(Boolean);
  const value = schema.secret
    ? undefined
    : isRequired
      ? await sampleOf(name, schema)
      : (schema.default ?? childOf(schema.examples, 0));
  const fromEnvironment = `"\${{ env.${name.toUpperCase().replaceAll('-', '_')} }}"`;
  const text = value === undefined ? (isRequired || schema.secret ? fromEnvironment : '') : yamlOf(value);
  const isWritten = isRequired || (schema.immutable === true && schema.default !== null);
  return [
    ...(about.length > 0 ? [`# ${oneLine(about.join(' '))}`] : []),
    `${isWritten ? '' : '# '}${name}: ${text}`.trim(),
  ];
}

/** The first of some likely values that the schema takes. */
async function sampleOf(name: string, schema: Tree): Promise<unknown> {
  const { validate } = (await loadSchemaCompiler())(schema, `variables.${name}`, undefined);
  const offered = [schema.examples, schema.enum].flatMap((each) => (Array.isArray(each) ? (each as unknown[]) : []));
  return [...offered, schema.const, schema.minimum, 'example', 1, false, [], {}].find(
    (each) => each !== undefined && validate(each),
  );
}

function yamlOf(value: unknown): string {
  if (typeof value === 'string' && /^\w[\w./-]*$/.test(value) && !/^(null|true|false)$/i.test(value)) return value;
  // Text that only looks like a reference must stay text.
  return JSON.stringify(value, function (this: Tree, key, each: unknown) {
    return typeof each === 'string' && !(this[key] instanceof Deferred) ? each.replaceAll('${{', '$$${{') : each;
  });
}
