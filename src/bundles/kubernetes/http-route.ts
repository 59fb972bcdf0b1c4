// Gateway API is no part of Kubernetes, so the generated schemas lack it. These are the fields of its standard channel.
import type { Tree } from '../../config/yaml/tree.js';

const text = { type: 'string' };
const integer = { type: 'integer' };
const choice = (words: string): Tree => ({ ...text, enum: words.split(' ') });
const listOf = (items: Tree): Tree => ({ type: 'array', items });
const object = (properties: Tree, required: string[] = []): Tree => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
});

const texts = listOf(text);
const reference = (more?: Tree): Tree =>
  object({ name: text, group: text, kind: text, namespace: text, port: integer, ...more }, ['name']);
const pairs = (more?: Tree): Tree => listOf(object({ name: text, value: text, ...more }, ['name', 'value']));

const METHODS = 'GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH';
const pairMatches = pairs({ type: choice('Exact RegularExpression') });
const match = object({
  path: object({ type: choice('Exact PathPrefix RegularExpression'), value: text }),
  method: choice(METHODS),
  headers: pairMatches,
  queryParams: pairMatches,
});

const headerChanges = object({ add: pairs(), set: pairs(), remove: texts });
const pathChange = {
  type: choice('ReplaceFullPath ReplacePrefixMatch'),
  replaceFullPath: text,
  replacePrefixMatch: text,
};
const newAddress = { hostname: text, path: object(pathChange, ['type']) };
const fraction = object({ numerator: integer, denominator: integer }, ['numerator']);
const statusCode = { ...integer, enum: [301, 302, 303, 307, 308] };
const filter = {
  type: choice(
    'RequestHeaderModifier ResponseHeaderModifier RequestMirror RequestRedirect URLRewrite ExtensionRef CORS',
  ),
  requestHeaderModifier: headerChanges,
  responseHeaderModifier: headerChanges,
  requestMirror: object({ backendRef: reference(), percent: integer, fraction }, ['backendRef']),
  requestRedirect: object({ ...newAddress, port: integer, scheme: choice('http https'), statusCode }),
  urlRewrite: object(newAddress),
  extensionRef: object({ group: text, kind: text, name: text }, ['group', 'kind', 'name']),
  cors: object({
    allowCredentials: { type: 'boolean' },
    allowHeaders: texts,
    allowMethods: listOf(choice(`${METHODS} *`)),
    allowOrigins: texts,
    exposeHeaders: texts,
    maxAge: integer,
  }),
};
const filters = listOf(object(filter, ['type']));

const rule = object({
  name: text,
  matches: listOf(match),
  filters,
  backendRefs: listOf(reference({ weight: integer, filters })),
  timeouts: object({ request: text, backendRequest: text }),
});

const spec = object({ parentRefs: listOf(reference({ sectionName: text })), hostnames: texts, rules: listOf(rule) });

export const httpRouteType = (metadata: string): Tree =>
  object({ spec, apiVersion: text, kind: text, metadata, status: { type: 'object' } }, ['spec']);
