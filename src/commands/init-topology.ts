import { randomInt } from 'node:crypto';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Library } from '../config/library/library.js';
import { childOf, type Tree } from '../config/yaml/tree.js';
import { loadSchemaCompiler } from '../config/yaml/user-schema.js';
import { schemaLine } from './editor-schemas.js';
import { refuseExisting, uniqueName, writeNew } from './scaffold.js';
import { serverProviders } from '../providers/registry.js';
import { asText, Deferred } from '../config/references/deferred.js';
import { oneLine } from '../base/text/printable.js';
import { list } from '../base/text/words.js';
import { requireClass, type ClusterClass } from '../config/topologies/class.js';
import { defaultsOf } from '../config/topologies/server.js';
import { defaultReplicas, describeReplicas } from '../config/topologies/summary.js';
import { schemasAt } from '../config/topologies/variables.js';

const TOPOLOGY = 'main';

interface CloudNotes {
  /** How the cloud's own tools find the credentials. */
  credentials: string;
  /** Where it is false, the `firewall` taskserv filters on each server. */
  hasFirewall: boolean;
  /** What to know about its firewall. */
  firewall?: string[];
}

const CLOUDS: Record<string, CloudNotes> = {
  aws: { credentials: "Credentials come from the AWS SDK's usual places.", hasFirewall: true },
  cloudscale: { credentials: 'The token comes from CLOUDSCALE_API_TOKEN.', hasFirewall: false },
  hetzner: { credentials: 'The token comes from HCLOUD_TOKEN.', hasFirewall: true },
  upcloud: {
    credentials: 'The token comes from UPCLOUD_TOKEN.',
    hasFirewall: true,
    firewall: [
      "UpCloud's firewall keeps no state: connections to the internet work only for SSH, DNS, NTP, HTTP and HTTPS.",
      'For other ports, or on a trial account, use the "firewall" taskserv in its place.',
    ],
  },
};

/** The system for new infras on your own machine. The providers' defaults stay, since existing servers depend on them. */
const BASE_IMAGES: Record<string, string> = { container: 'docker.io/library/debian:13', qemu: 'debian-13' };

/** Writes settings with one topology of a class. Returns the files. */
export async function initTopology(folder: string, className: string, wanted: string | undefined): Promise<string[]> {
  refuseExisting(folder);
  const found = requireClass(new Library(folder, []), className);
  // The built-in packages need root, which a local server never gives.
  const isBuiltIn = found.library === 'built-in';
  const provider = wanted ?? (isBuiltIn ? 'container' : 'local');
  const usable = serverProviders.filter((each) => each !== 'static' && !(isBuiltIn && each === 'local'));
  if (!usable.includes(provider)) {
    throw refusal('usage', `the class ${className} cannot run on the provider "${provider}"`, {
      hint: suggest(provider, usable),
    });
  }
  const lines = await (found.definition.init?.short ? shortSettings : fullSettings)(folder, found, provider);
  return writeNew(folder, { 'settings.yaml': `${lines.join('\n')}\n` });
}

/** The variables for which `init` writes a value that must be replaced. */
export function placeholdersOf(folder: string, className: string): string[] {
  const { short = {} } = requireClass(new Library(folder, []), className).definition.init ?? {};
  return Object.keys(short).filter((name) => short[name]?.placeholder);
}

/** Shows and describes every pool and variable. */
async function fullSettings(folder: string, found: ClusterClass, provider: string): Promise<string[]> {
  const { version, pools } = found.definition;
  const schemas = schemasAt(found.definition, provider);
  const chosen = found.definition.init?.variables?.[provider] ?? {};
  const variables = await Promise.all(
    Object.entries(schemas).map(([name, schema]) => variableLines(name, schema, childOf(chosen, name))),
  );
  // A firewall in `defaults_servers` would override one in the class's own defaults.
  const cloud = 'firewall' in defaultsOf(found.definition, provider) ? undefined : CLOUDS[provider];
  return [
    schemaLine(folder, 'settings'),
    '#',
    '#   provisioning apply',
    `#   provisioning topology scale ${TOPOLOGY} --pool ${Object.keys(pools).at(-1)} --replicas 3`,
    '#   provisioning destroy',
    '',
    '# Labels all that this infra owns. Keep it unique, and do not change it later.',
    `name: ${uniqueName(folder)}`,
    '',
    '# Every plan and apply also looks for what was changed by hand.',
    'verify: true',
    '',
    ...accountLines(found, provider),
    '# Any server key, for all servers.',
    'defaults_servers:',
    `  provider: ${provider}`,
    ...(cloud ? firewallLines(found, cloud) : []),
    '',
    'topologies:',
    `  # Its servers are named ${TOPOLOGY}-POOL-N. "provisioning class show ${found.name}" describes the class.`,
    `  ${TOPOLOGY}:`,
    `    class: ${found.name}`,
    `    version: ^${version}`,
    '    pools:',
    ...Object.entries(pools).flatMap(([name, { description, replicas }]) => [
      ...(description ? [`      # ${oneLine(description)}`] : []),
      `      ${name}:`,
      `        replicas: ${asText(defaultReplicas(replicas))} # ${oneLine(describeReplicas(replicas))}`,
      ...(cloud ? publicPortLines(found, cloud, name) : []),
    ]),
    ...(variables.length > 0 ? ['    variables:', ...variables.flat().map((line) => `      ${line}`)] : []),
  ];
}

/** Shows the variables of the class's `init.short`, and those that must be written. */
async function shortSettings(folder: string, found: ClusterClass, provider: string): Promise<string[]> {
  const { version, pools, init: { short = {}, variables = {} } = {} } = found.definition;
  const lines = Object.entries(short).map(([name, { value, note, placeholder, commented }]) => {
    const comment = oneLine([placeholder && 'FILL IN', note].filter(Boolean).join(': '));
    const text = Array.isArray(value) ? `[${value.map(yamlOf).join(', ')}]` : yamlOf(value);
    return `${commented ? '# ' : ''}${name}: ${text}${comment && ` # ${comment}`}`;
  });
  for (const [name, schema] of Object.entries(schemasAt(found.definition, provider))) {
    if (Object.hasOwn(short, name)) continue;
    const own = await variableLines(name, schema, childOf(variables[provider], name));
    const note = schema.immutable ? ' # Fixed while servers exist' : '';
    lines.push(...own.filter((line) => !line.startsWith('#')).map((line) => line + note));
  }
  const sizes = Object.entries(pools).map(
    ([name, { replicas }]) => `${name}: { replicas: ${asText(defaultReplicas(replicas))} }`,
  );
  return [
    schemaLine(folder, 'settings'),
    `name: ${uniqueName(folder)} # Labels all that this infra owns. Do not change it later`,
    'verify: true # Every plan and apply also looks for what was changed by hand',
    ...accountLines(found, provider).filter(Boolean),
    'defaults_servers:',
    `  provider: ${provider}`,
    'topologies:',
    `  ${TOPOLOGY}:`,
    `    class: ${found.name} # "provisioning class show ${found.name}" lists all its variables`,
    `    version: ^${version}`,
    `    pools: { ${sizes.join(', ')} }`,
    '    variables:',
    ...lines.map((line) => `      ${line}`),
  ];
}

function accountLines({ definition }: ClusterClass, provider: string): string[] {
  const region =
    definition.init?.variables?.[provider]?.region ?? childOf(schemasAt(definition, provider).region, 'default');
  const cloud = CLOUDS[provider];
  const baseImage = BASE_IMAGES[provider];
  if (baseImage) return ['providers:', `  ${provider}:`, `    base_image: ${baseImage}`, ''];
  if (!cloud) return [];
  const keys = [
    ...(provider === 'aws' && typeof region === 'string'
      ? [`    region: ${yamlOf(region)} # the same as the topology's`]
      : []),
    ...(definition.private_network
      ? [`    network: { range: ${randomRange()} } # private; made with the first server`]
      : []),
  ];
  return ['providers:', `  # ${cloud.credentials}`, `  ${provider}:${keys.length > 0 ? '' : ' {}'}`, ...keys, ''];
}

/**
 * One of 15,360 ranges, so that two infras of an account, or a VPN, rarely have the same. It keeps clear of the usual
 * ranges of pods (10.42, 10.244), Services (10.43, 10.96 to 10.111) and containers (10.88, 10.89, 10.213, 172.17 on).
 */
function randomRange(): string {
  return `10.${randomInt(140, 200)}.${randomInt(256)}.0/24`;
}

/** Closes every server to all but SSH. */
function firewallLines({ definition }: ClusterClass, cloud: CloudNotes): string[] {
  if (cloud.hasFirewall) {
    return [
      '  # Only SSH comes in from the internet. The private network is not filtered.',
      ...(cloud.firewall ?? []).map((line) => `  # ${line}`),
      '  firewall: [{ port: 22 }]',
    ];
  }
  const trusted = definition.init?.trusted ?? [];
  return [
    "  # This cloud has no firewall, so each server gets its own. Only SSH and the infra's servers come in.",
    '  taskservs:',
    '    - name: firewall',
    ...(trusted.length > 0
      ? [`      vars: { trusted: [${trusted.map(yamlOf).join(', ')}] } # and the cluster's own ranges`]
      : []),
  ];
}

/** Opens the ports that a pool is there to serve. */
function publicPortLines({ definition }: ClusterClass, cloud: CloudNotes, pool: string): string[] {
  const ports = definition.init?.public?.[pool] ?? [];
  if (ports.length === 0) return [];
  const rules = (numbers: number[]): string => `[${numbers.map((port) => `{ port: ${port} }`).join(', ')}]`;
  return [
    '        server:',
    '          # What the firewall lets in here. Change it too if this pool serves on another port.',
    cloud.hasFirewall
      ? `          firewall: ${rules([22, ...ports])}`
      : `          taskservs: [{ name: firewall, vars: { allow: ${rules(ports)} } }]`,
  ];
}

/**
 * What must be given, cannot change later, or is `chosen` by the class for new settings is written out.
 * The other variables are there to be uncommented.
 */
async function variableLines(name: string, schema: Tree, chosen: unknown): Promise<string[]> {
  const isRequired = !('default' in schema);
  const about = [
    asText(schema.description ?? '').replace(/[^.]$/, '$&.'),
    Array.isArray(schema.enum) ? `One of ${list(schema.enum.map(asText), 8, 'or')}.` : '',
    schema.immutable ? 'Fixed while servers exist.' : '',
    isRequired ? 'Required.' : '',
  ].filter(Boolean);
  const comment = about.length > 0 ? [`# ${oneLine(about.join(' '))}`] : [];
  if (chosen !== undefined) return [...comment, `${name}: ${yamlOf(chosen)}`];
  let value: unknown;
  if (!schema.secret)
    value = isRequired ? await sampleOf(name, schema) : (schema.default ?? childOf(schema.examples, 0));
  let text = '';
  if (value !== undefined) text = yamlOf(value);
  else if (isRequired || schema.secret) text = `"\${{ env.${name.toUpperCase().replaceAll('-', '_')} }}"`;
  const isWritten = isRequired || (schema.immutable === true && schema.default !== null);
  return [...comment, `${isWritten ? '' : '# '}${name}: ${text}`.trim()];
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
