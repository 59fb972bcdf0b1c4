// Gateway API is no part of Kubernetes, so the generated schemas lack it. These are the fields of its standard channel.
import type { Tree } from '../../config/yaml/tree.js';

const text = { type: 'string' };
const integer = { type: 'integer' };
const choice = (words: string): Tree => ({ ...text, enum: words.split(' ') });
const listOf = (items: Tree): Tree => ({ type: 'array', items });
const object = (required: Tree, optional: Tree = {}): Tree => ({
  type: 'object',
  properties: { ...required, ...optional },
  required: Object.keys(required),
  additionalProperties: false,
});

const texts = listOf(text);
const reference = (more?: Tree): Tree =>
  object({ name: text }, { group: text, kind: text, namespace: text, port: integer, ...more });

const METHODS = 'GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH';
const pair = { name: text, value: text };
const pairMatches = listOf(object(pair, { type: choice('Exact RegularExpression') }));
const match = object(
  {},
  {
    path: object({}, { type: choice('Exact PathPrefix RegularExpression'), value: text }),
    method: choice(METHODS),
    headers: pairMatches,
    queryParams: pairMatches,
  },
);

const headerChanges = object({}, { add: listOf(object(pair)), set: listOf(object(pair)), remove: texts });
const newAddress = {
  hostname: text,
  path: object(
    { type: choice('ReplaceFullPath ReplacePrefixMatch') },
    { replaceFullPath: text, replacePrefixMatch: text },
  ),
};
const cors = {
  allowCredentials: { type: 'boolean' },
  allowHeaders: texts,
  allowMethods: listOf(choice(`${METHODS} *`)),
  allowOrigins: texts,
  exposeHeaders: texts,
  maxAge: integer,
};
const FILTERS =
  'RequestHeaderModifier ResponseHeaderModifier RequestMirror RequestRedirect URLRewrite ExtensionRef CORS';
const filter = object(
  { type: choice(FILTERS) },
  {
    requestHeaderModifier: headerChanges,
    responseHeaderModifier: headerChanges,
    requestMirror: object(
      { backendRef: reference() },
      { percent: integer, fraction: object({ numerator: integer }, { denominator: integer }) },
    ),
    requestRedirect: object(
      {},
      {
        ...newAddress,
        port: integer,
        scheme: choice('http https'),
        statusCode: { ...integer, enum: [301, 302, 303, 307, 308] },
      },
    ),
    urlRewrite: object({}, newAddress),
    extensionRef: object({ group: text, kind: text, name: text }),
    cors: object({}, cors),
  },
);

const rule = object(
  {},
  {
    name: text,
    matches: listOf(match),
    filters: listOf(filter),
    backendRefs: listOf(reference({ weight: integer, filters: listOf(filter) })),
    timeouts: object({}, { request: text, backendRequest: text }),
  },
);

const spec = object(
  {},
  { parentRefs: listOf(reference({ sectionName: text })), hostnames: texts, rules: listOf(rule) },
);

export const httpRouteType = (metadata: string): Tree =>
  object({ spec }, { apiVersion: text, kind: text, metadata, status: { type: 'object' } });
