// Holds what passes through a simulator against the makers' own files, so that it and the client cannot share a mistake.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { testData } from '../../support/programs.js';

export const readData = (path) => JSON.parse(readFileSync(join(testData, path), 'utf8'));

const readAll = (folder) => readdirSync(join(testData, folder)).map((name) => [name, readData(`${folder}/${name}`)]);

/** Builds a check at its first use. Without the data there is nothing to hold it against. */
function lazily(build) {
  let check;
  return (request, reply) => (testData ? (check ??= build())(request, reply) : []);
}

/** Still required by the description, and no longer sent by the API. */
const DROPPED = ['datacenter', 'deprecated'];

export const conformsToHetzner = lazily(() => {
  const api = readData('hetzner/openapi.json');
  // These are newer than the description. All but an image's are as in the maker's Go client.
  const { server_type: serverType, image, load_balancer_type: balancerType } = api.components.schemas;
  const { items: place } = serverType.properties.locations;
  const { properties: ofPlace } = place.$ref ? api.components.schemas[place.$ref.split('/').at(-1)] : place;
  Object.assign(ofPlace, { available: { type: 'boolean' }, recommended: { type: 'boolean' } });
  image.properties.deprecation = ofPlace.deprecation;
  balancerType.properties.deprecation = ofPlace.deprecation;
  const follow = (node) =>
    node.$ref
      ? node.$ref
          .split('/')
          .slice(1)
          .reduce((at, key) => at[key], api)
      : node;
  const strict = (given) => {
    const { nullable, allOf, properties, items, required, type, enum: values, ...rest } = follow(given);
    const schema = {
      ...Object.fromEntries(Object.entries(rest).filter(([key]) => /^(m(in|ax)|pattern)/.test(key))),
      ...(type && { type }),
      ...(values && { enum: values }),
      ...(allOf && { allOf: allOf.map(strict) }),
      ...(items && { items: strict(items) }),
      ...(required && { required: required.filter((key) => !DROPPED.includes(key)) }),
      ...(properties && {
        properties: Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, strict(value)])),
        additionalProperties: rest.additionalProperties ?? false,
      }),
    };
    return nullable ? { if: { type: 'null' }, else: schema } : schema;
  };
  const ajv = new Ajv({ strict: false, validateSchema: false, code: { optimize: false } });
  const compiled = new Map();
  const faults = (side, described, value) => {
    const schema = described && follow(described).content?.['application/json']?.schema;
    if (!schema) return value === undefined ? [] : [`no ${side} body is described`];
    if (!compiled.has(schema)) compiled.set(schema, ajv.compile(strict(schema)));
    const validate = compiled.get(schema);
    return validate(value) ? [] : [`${side} ${JSON.stringify(validate.errors[0])}`];
  };
  return ({ method, path, query, body }, reply) => {
    const template = path
      .replace('/v1', '')
      .replace(/^\/zones\/[^/]+/, '/zones/{id_or_name}')
      .replace(/rrsets\/[^/]+\/[^/]+/, 'rrsets/{rr_name}/{rr_type}')
      .replace(/\/\d+/, '/{id}');
    const operation = api.paths[template]?.[method.toLowerCase()];
    if (!operation) return ['no such operation'];
    const described = operation.responses[reply.status] ?? operation.responses[`${String(reply.status)[0]}xx`];
    const parameters = (operation.parameters ?? []).map((parameter) => follow(parameter).name);
    return [
      ...[...query.keys()].filter((key) => !parameters.includes(key)).map((key) => `no parameter ${key}`),
      ...faults('request', operation.requestBody, body),
      ...(described ? faults('reply', described, reply.body) : [`no status ${reply.status}`]),
    ];
  };
});

/** The path and type of each leaf, such as `server.labels.label[].key:string`. */
export function leaves(value, path = '') {
  if (value === null || value === undefined) return [];
  if (Array.isArray(value)) return value.flatMap((item) => leaves(item, `${path}[]`));
  if (typeof value !== 'object') return [`${path}:${typeof value}`];
  return Object.entries(value).flatMap(([key, child]) => leaves(child, path ? `${path}.${key}` : key));
}

export const strangers = (side, found, known) =>
  [...new Set(found)].filter((leaf) => !known.has(leaf)).map((leaf) => `${side} ${leaf} is unknown`);

export const under = (prefix, fields) =>
  fields.split(' ').map((field) => `${prefix}.${field.includes(':') ? field : `${field}:string`}`);

// No recording has these. They are as in the maker's Go client.
const UPCLOUD_GROUP = under('server_group', 'uuid title anti_affinity labels.label[].key labels.label[].value');
const UPCLOUD_UNRECORDED = {
  request: [
    ...under(
      'server',
      'plan user_data server_group firewall networking.interfaces.interface[].ip_addresses.ip_address[].address',
    ),
    ...under('server.login_user', 'username create_password ssh_keys.ssh_key[]'),
    ...under('firewall_rule', 'source_address_start source_address_end source_port_start source_port_end icmp_type'),
    ...UPCLOUD_GROUP,
  ],
  reply: [
    ...under('server', 'remote_access_password server_group'),
    ...under('account', 'username currency'),
    ...under('storage', 'template_type'),
    ...UPCLOUD_GROUP,
  ],
};

export const conformsToUpCloud = lazily(() => {
  const shape = (body) =>
    leaves(body).map((leaf) => leaf.replace(/^(\w+)s\.\1\[\]/, '$1').replace(/^networking\./, 'server.$&'));
  const route = (method, path) =>
    `${method} ${path.replace(/^.*\/1\.3|\/?(\?.*)?$/g, '').replace(/[0-9a-f-]{36}/g, 'ID')}`;
  const recorded = readAll('upcloud/recorded').flatMap(([, exchanges]) => exchanges);
  const examples = readAll('upcloud/examples').map(([, body]) => body);
  const requests = new Set([...recorded.flatMap(({ request }) => shape(request)), ...UPCLOUD_UNRECORDED.request]);
  const replies = new Set([
    ...[...recorded.map(({ response }) => response), ...examples].flatMap(shape),
    ...UPCLOUD_UNRECORDED.reply,
  ]);
  const statuses = new Map(
    recorded.filter(({ status }) => status < 300).map((each) => [route(each.method, each.url), each.status]),
  );
  return ({ method, path, body }, reply) => {
    const status = statuses.get(route(method, path));
    return [
      ...strangers('request', shape(body), requests),
      ...strangers('reply', shape(reply.body), replies),
      ...(status && reply.status < 300 && reply.status !== status ? [`the recorded status is ${status}`] : []),
    ];
  };
});

// The maker has published sample replies only. The rest is as in its Go client.
const CLOUDSCALE_REQUESTS = [
  ...under('servers', 'name zone flavor image user_data volume_size_gb:number ssh_keys[] server_groups[]'),
  ...under('servers.interfaces[]', 'network addresses[].subnet addresses[].address'),
  ...under('networks', 'name zone auto_create_ipv4_subnet:boolean'),
  ...under('subnets', 'network cidr'),
  ...under('volumes', 'name zone type size_gb:number server_uuids[]'),
  ...under('server-groups', 'name zone type'),
];
const CLOUDSCALE_UNSAMPLED = under(
  'servers',
  'created_at ssh_host_keys[] image.default_username volumes[].uuid server_groups[].uuid',
);

export const conformsToCloudscale = lazily(() => {
  const shape = (kind, body) => [body ?? []].flat().flatMap((item) => leaves({ ...item, tags: undefined }, kind));
  const kindOf = (name) => `${name.replace(/(s_list)?\.json$/, '').replace('_', '-')}s`;
  const replies = new Set([
    ...readAll('cloudscale/examples').flatMap(([name, body]) => shape(kindOf(name), body)),
    ...shape('servers', readData('cloudscale/libcloud-2016/list_nodes.json')),
    ...CLOUDSCALE_UNSAMPLED,
  ]);
  return ({ path, body }, reply) => {
    const kind = path.split('/')[2];
    return [
      ...strangers('request', shape(kind, body), new Set(CLOUDSCALE_REQUESTS)),
      ...(reply.status < 300 ? strangers('reply', shape(kind, reply.body), replies) : []),
    ];
  };
});
