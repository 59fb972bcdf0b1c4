// Reads the shapes of Kubernetes' stable kinds from the type declarations of kubernetes-models. That package's own
// validators let unknown keys through, and weigh 23 MB; this keeps the names, types and choices, and nothing else.
import { readdirSync, readFileSync } from 'node:fs';

const MODELS = 'node_modules/kubernetes-models';
const MACHINERY = 'node_modules/@kubernetes-models/apimachinery';
// The one type that is written in place: a claim that needs no apiVersion or kind.
const CLAIM_TEMPLATE = 'ClaimTemplate';

/** `kinds` maps "apiVersion kind" to a key of `types`. In a type, a string stands for the type of that key. */
export function kubernetesSchemas() {
  const declarations = new Map([MODELS, MACHINERY].flatMap(declarationsIn));
  const types = {};
  const use = (name) => {
    const key = name.replace(/^IIoK8s(Api(?=[A-Z]))?/, '');
    if (!(key in types)) {
      types[key] = {};
      types[key] = parseDeclaration(declarations.get(name), name, use);
    }
    return key;
  };
  const kinds = {};
  for (const [name, text] of declarations) {
    const [, apiVersion] = /^ +"apiVersion": "((?:[^"]+\/)?v\d+)";/m.exec(text) ?? [];
    const [, kind] = /^ +"kind": "(\w+)";/m.exec(text) ?? [];
    if (apiVersion && kind && text.includes('MetaV1ObjectMeta')) kinds[`${apiVersion} ${kind}`] = use(name);
  }
  return { kinds, types };
}

function declarationsIn(folder) {
  return readdirSync(folder, { recursive: true })
    .filter((path) => path.endsWith('.d.ts') && !/node_modules|_schemas|v\d+(alpha|beta)/.test(path))
    .sort()
    .flatMap((path) => {
      const text = readFileSync(`${folder}/${path}`, 'utf8').replace(/^ *\/\*\*[^]*?^ *\*\//gm, '');
      const [, name] = /^export \{ \w+ as (IIoK8s\w+),/m.exec(text) ?? [];
      return name ? [[name, text]] : [];
    });
}

function parseDeclaration(text, name, use) {
  // A CustomResourceDefinition's own schema is left to the cluster.
  if (name.endsWith('JSONSchemaProps')) return { type: 'object' };
  if (name.endsWith('ResourceQuantity')) return { type: ['string', 'number'], format: 'quantity' };
  const [, body] = /^export interface [^{]+\{([^]*?)^\}/m.exec(text) ?? [];
  if (body === undefined) return parseType(/^export declare type I\w+ = (.*);/m.exec(text)[1], use);
  const flat = body
    .replace(/\{\s+\[key: string\]: (.*);\s+\}/g, 'Map<$1>')
    .replace(/("volumeClaimTemplates"\?: Array<)\{[^}]+\}/, `$1${CLAIM_TEMPLATE}`);
  const fields = [...flat.matchAll(/"(.+?)"(\??): (.*);/g)];
  if (fields.length === 0) return { type: 'object' };
  return {
    type: 'object',
    properties: Object.fromEntries(fields.map(([, key, , type]) => [key, parseType(type, use)])),
    required: fields.filter(([, key, optional]) => !optional && !isImplied(key, body)).map(([, key]) => key),
    additionalProperties: false,
  };
}

/** An object's own apiVersion and kind are checked earlier, and a NetworkPolicy without a selector takes all pods. */
function isImplied(key, body) {
  return key === 'podSelector' || (['apiVersion', 'kind'].includes(key) && body.includes('MetaV1ObjectMeta'));
}

function parseType(text, use) {
  const [, container, inner] = /^(Array|Map)<(.*)>$/.exec(text) ?? [];
  if (container === 'Array') return { type: 'array', items: parseType(inner, use) };
  if (container === 'Map') return { type: 'object', additionalProperties: parseType(inner, use) };
  if (text.startsWith('"')) return { type: 'string', enum: JSON.parse(`[${text.replaceAll(' | ', ',')}]`) };
  if (text === CLAIM_TEMPLATE) return use('IIoK8sApiCoreV1PersistentVolumeClaim');
  if (text.startsWith('IIoK8s')) return use(text);
  const type = { string: 'string', boolean: 'boolean', number: 'integer', 'string | number': ['string', 'integer'] }[
    text
  ];
  if (!type) throw new Error(`kubernetes-models declares a type that is not understood: ${text}`);
  return { type };
}
