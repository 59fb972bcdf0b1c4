import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import type { Form } from '../../../schemas/source/bundle-forms.js';
import { messageOf } from '../../base/errors/error.js';
import type { Tree } from '../../config/yaml/tree.js';
import { entries, nonEmpty, type Expansion, type Location } from './expansion.js';

/** Kubernetes' own limit. */
const MOST_BYTES = 1024 * 1024;

export function configMap(form: Form<'ConfigMap'>, expansion: Expansion): Tree {
  const data: Tree = {};
  const binaryData: Tree = {};
  for (const [key, value] of contentOf(form, expansion)) {
    if (!Buffer.isBuffer(value)) data[key] = value;
    else if (isUtf8(value) && !value.includes(0)) data[key] = value.toString();
    else binaryData[key] = value.toString('base64');
  }
  return { data: nonEmpty(data), binaryData: nonEmpty(binaryData), immutable: form.immutable };
}

/** Builds a Secret with `data`, never `stringData`, because a key that is removed from that stays in the Secret. */
export function secret(form: Form<'Secret'>, expansion: Expansion): Tree {
  const encoded = [...contentOf(form, expansion)].map(([key, value]) => [
    key,
    Buffer.isBuffer(value) ? value.toString('base64') : value,
  ]);
  return { type: form.type, data: nonEmpty(Object.fromEntries(encoded) as Tree), immutable: form.immutable };
}

/** Key → bytes, or a reference that is still open. */
function contentOf(form: Form<'ConfigMap' | 'Secret'>, expansion: Expansion): Map<string, unknown> {
  const content = new Map<string, unknown>(
    entries(form.data).map(([key, value]) => [key, typeof value === 'string' ? Buffer.from(value) : value]),
  );
  for (const [key] of entries(form.files)) {
    const location: Location = [form.files ?? {}, key];
    if (content.has(key)) expansion.fail('invalid_value', `the key "${key}" is in both data and files`, location);
    content.set(key, readFile(location, expansion) ?? Buffer.alloc(0));
  }
  const buffers = [...content.values()].filter((value) => Buffer.isBuffer(value));
  const bytes = buffers.reduce((sum, buffer) => sum + buffer.length, 0);
  if (bytes > MOST_BYTES) {
    const key = form.files ? 'files' : 'data';
    expansion.fail('too_large', `it holds ${bytes} bytes, and Kubernetes takes 1 MiB`, [form, key]);
  }
  return content;
}

function readFile(location: Location, expansion: Expansion): Buffer | undefined {
  const path = expansion.literalText(location, 'the name of a file');
  if (path === undefined) return undefined;
  const file = expansion.bundle.pathOf(path);
  const fail = (reason: string): undefined =>
    expansion.fail('unreadable_file', `cannot read ${path}: ${reason}`, location);
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return fail(stats ? 'it is not a file' : 'it does not exist');
    return stats.size > MOST_BYTES ? fail('it is over the 1 MiB that Kubernetes takes') : readFileSync(file);
  } catch (error) {
    return fail(messageOf(error));
  }
}
