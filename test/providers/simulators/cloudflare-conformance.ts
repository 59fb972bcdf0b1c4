// The requests that Cloudflare takes, as the types of its TypeScript client have them (the package `cloudflare`, 7.3.0).
import { Ajv } from 'ajv';

const text = { type: 'string' };
const flag = { type: 'boolean' };
const number = { type: 'integer', minimum: 0 };
const closed = (properties, required = Object.keys(properties)) => ({
  ...{ type: 'object', properties, required },
  additionalProperties: false,
});

const CONTENT = {
  A: { content: text },
  AAAA: { content: text },
  CNAME: { content: text },
  // Quoted strings, as in a zone file.
  TXT: { content: { type: 'string', pattern: '^("([^"\\\\]|\\\\.)*"( |$))+$' } },
  MX: { content: text, priority: number },
  CAA: { data: closed({ flags: number, tag: text, value: text }) },
  SRV: { data: closed({ priority: number, weight: number, port: number, target: text }) },
};

function records(more = {}) {
  const variants = Object.entries(CONTENT).map(([type, content]) => {
    const required = { name: text, type: { const: type }, ttl: number, ...content, ...more };
    const settings = closed({ ipv4_only: flag, ipv6_only: flag, ...(type === 'CNAME' && { flatten_cname: flag }) }, []);
    const optional = { comment: text, proxied: flag, tags: { type: 'array', items: text }, settings };
    return closed({ ...required, ...optional }, Object.keys(required));
  });
  return { type: 'array', items: { anyOf: variants } };
}

const isBatch = new Ajv().compile(
  closed(
    {
      deletes: { type: 'array', items: closed({ id: text }) },
      patches: records({ id: text }),
      puts: records({ id: text }),
      posts: records(),
    },
    [],
  ),
);

const PARAMETERS = {
  'GET /zones': ['name', 'page', 'per_page'],
  'GET /zones/ID/dns_records': ['name.exact', 'type', 'page', 'per_page'],
  'POST /zones/ID/dns_records/batch': [],
};

export function conformsToCloudflare({ method, path, query, body }) {
  const parameters = PARAMETERS[`${method} ${path.replace('/client/v4', '').replace(/[0-9a-f]{32}/, 'ID')}`];
  if (!parameters) return ['no such operation'];
  return [
    ...[...query.keys()].filter((key) => !parameters.includes(key)).map((key) => `no parameter ${key}`),
    ...(method === 'POST' && !isBatch(body) ? [`request ${JSON.stringify(body)}`] : []),
  ];
}
