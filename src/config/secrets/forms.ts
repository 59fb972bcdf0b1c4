import { escapeForRegex } from '../../base/text/regex.js';

/** Shorter lines and pieces of base64 are not masked, since they would turn up in ordinary output by chance. */
const SHORTEST_PIECE = 6;

const CONTROL_NAMES: Record<string, string> = {
  '\x07': 'a',
  '\b': 'b',
  '\t': 't',
  '\n': 'n',
  '\v': 'v',
  '\f': 'f',
  '\r': 'r',
  '\x1b': 'E',
  '\\': '\\',
  "'": "'",
};

const HTML_ENTITIES: Record<string, string> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&#x27;',
  '/': '&#x2f;',
};

/** The secret and its substantial lines, as they are and as programs escape them. Space around them is left out. */
export function textForms(secret: string): string[] {
  const lines = secret.split(/[\r\n]+/).map((line) => line.trim());
  const substantial = lines.filter((line) => line.length >= SHORTEST_PIECE && /[\p{L}\p{N}]/u.test(line));
  const texts = new Set([secret.trim(), ...substantial, ...substantial.flatMap(convertedForms)]);
  return [...texts].flatMap((text) => {
    if (/^[A-Za-z0-9]*$/.test(text)) return text;
    return [text, ...jsonForms(text), ...urlForms(text), ...shellForms(text), ...markupForms(text)];
  });
}

/** The text after a template's `upper` or `lower`, and after a schema has converted it to a number. */
function convertedForms(text: string): string[] {
  const forms = [text.toUpperCase(), text.toLowerCase()];
  if (/^[\d.+-]+$/.test(text) && Number.isFinite(Number(text))) forms.push(String(Number(text)));
  return forms.filter((form) => form.length >= SHORTEST_PIECE);
}

/** The text as YAML holds it between single quotes, and as templates write it: in a list, and through two filters. */
function markupForms(text: string): string[] {
  const html = text.replace(/[&<>"'/]/g, (character) => HTML_ENTITIES[character] ?? character);
  const ansibleHtml = html.replaceAll('&quot;', '&#34;').replaceAll('&#x27;', '&#39;').replaceAll('&#x2f;', '/');
  return [text.replaceAll("'", "''"), text.replaceAll('\\', '\\\\'), html, ansibleHtml, escapeForRegex(text)];
}

export function base64Forms(secret: string): string[] {
  const trimmed = secret.trim();
  const alone = [secret, trimmed, `${trimmed}\n`].map((text) => Buffer.from(text).toString('base64'));
  const unpadded = alone.map((form) => form.replace(/=+$/, ''));
  const inside = [0, 1, 2].map((offset) => base64Inside(Buffer.from(trimmed), offset));
  return [...alone, ...unpadded, ...inside]
    .filter((form) => form.length >= SHORTEST_PIECE)
    .flatMap((form) => [form, form.replaceAll('+', '-').replaceAll('/', '_')]);
}

/** The base64 of `bytes` after `offset` other bytes, without the characters that depend on their neighbours. */
function base64Inside(bytes: Buffer, offset: number): string {
  const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString('base64');
  return encoded.slice(Math.ceil((offset * 8) / 6), Math.floor(((offset + bytes.length) * 8) / 6));
}

function jsonForms(text: string): string[] {
  const escape = (raw: string): string => JSON.stringify(raw).slice(1, -1);
  const unicode = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const plain = escape(text);
  const python = plain.replace(/[\x7f-\uffff]/g, unicode);
  const go = plain.replace(/[<>&\u2028\u2029]/g, unicode);
  const php = python.replaceAll('/', '\\/');
  const jinja = plain.replace(/[<>&']/g, unicode);
  return [plain, python, go, php, jinja, escape(plain)];
}

function urlForms(text: string): string[] {
  const component = encodeURIComponent(text);
  const strict = component.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const query = strict.replaceAll('%20', '+');
  return [
    encodeURI(text),
    component,
    strict,
    strict.replaceAll('%2F', '/'),
    query,
    new URLSearchParams({ '': text }).toString().slice(1),
    ...[strict, query].map((form) => form.replace(/%../g, (escape) => escape.toLowerCase())),
  ];
}

function shellForms(text: string): string[] {
  return [
    text.replaceAll("'", "'\\''"),
    text.replaceAll("'", `'"'"'`),
    // busybox quotes a run of apostrophes at once, and opens no new quotation after the last.
    text.replace(/'+/g, `'"$&"'`).replace(/^'|'$/g, ''),
    text.replace(/["$`\\]/g, '\\$&'),
    // bash's $'…', in a UTF-8 locale and in the C locale.
    text.replace(/[\p{Cc}\p{Cn}\p{Zl}\p{Zp}\\']/gu, backslashed),
    text.replace(/[^ -~]|[\\']/gu, backslashed),
  ];
}

function backslashed(character: string): string {
  const name = CONTROL_NAMES[character];
  if (name) return `\\${name}`;
  return [...Buffer.from(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
}
