// Gateway API is no part of Kubernetes, so the generated schemas lack it. These are the fields of its standard channel.
import type { Tree } from '../load/tree.js';

const text = { type: 'string' };
const whole = { type: 'integer' };
const choice = (words: string): Tree => ({ ...text, enum: words.split(' ') });
const listOf = (items: Tree): Tree => ({ type: 'array', items });
const closed = (required: Tree, optional: Tree = {}): Tree => ({
  type: 'object',
  properties: { ...required, ...optional },
  required: Object.keys(required),
  additionalProperties: false,
});

const texts = listOf(text);
const reference = (more?: Tree): Tree =>
  closed({ name: text }, { group: text, kind: text, namespace: text, port: whole, ...more });

const METHODS = 'GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH';
const pair = { name: text, value: text };
const pairMatches = listOf(closed(pair, { type: choice('Exact RegularExpression') }));
const match = closed(
  {},
  {
    path: closed({}, { type: choice('Exact PathPrefix RegularExpression'), value: text }),
    method: choice(METHODS),
    headers: pairMatches,
    queryParams: pairMatches,
  },
);

const headerChanges = closed({}, { add: listOf(closed(pair)), set: listOf(closed(pair)), remove: texts });
const newAddress = {
  hostname: text,
  path: closed(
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
  maxAge: whole,
};
const FILTERS =
  'RequestHeaderModifier ResponseHeaderModifier RequestMirror RequestRedirect URLRewrite ExtensionRef CORS';
const filter = closed(
  { type: choice(FILTERS) },
  {
    requestHeaderModifier: headerChanges,
    responseHeaderModifier: headerChanges,
    requestMirror: closed(
      { backendRef: reference() },
      { percent: whole, fraction: closed({ numerator: whole }, { denominator: whole }) },
    ),
    requestRedirect: closed(
      {},
      {
        ...newAddress,
        port: whole,
        scheme: choice('http https'),
        statusCode: { ...whole, enum: [301, 302, 303, 307, 308] },
      },
    ),
    urlRewrite: closed({}, newAddress),
    extensionRef: closed({ group: text, kind: text, name: text }),
    cors: closed({}, cors),
  },
);

const rule = closed(
  {},
  {
    name: text,
    matches: listOf(match),
    filters: listOf(filter),
    backendRefs: listOf(reference({ weight: whole, filters: listOf(filter) })),
    timeouts: closed({}, { request: text, backendRequest: text }),
  },
);

const spec = closed(
  {},
  { parentRefs: listOf(reference({ sectionName: text })), hostnames: texts, rules: listOf(rule) },
);

export const httpRouteType = (metadata: string): Tree =>
  closed({ spec }, { apiVersion: text, kind: text, metadata, status: { type: 'object' } });
