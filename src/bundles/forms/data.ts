import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import type { Form } from '../../../schemas/source/bundle-forms.js';
import { messageOf } from '../../errors/error.js';
import type { Tree } from '../../load/tree.js';
import { resolvePath } from '../../text/path.js';
import { entries, some, type Expansion, type Spot } from './expansion.js';

/** Kubernetes' own limit. */
const MOST_BYTES = 1024 * 1024;

export function configMap(form: Form<'ConfigMap'>, expansion: Expansion): Tree {
  const [data, binaryData]: [Tree, Tree] = [{}, {}];
  for (const [key, value] of contentOf(form, expansion)) {
    if (!Buffer.isBuffer(value)) data[key] = value;
    else if (isUtf8(value) && !value.includes(0)) data[key] = value.toString();
    else binaryData[key] = value.toString('base64');
  }
  return { data: some(data), binaryData: some(binaryData), immutable: form.immutable };
}

/** Always `data`: a key that is dropped from `stringData` would stay in the Secret. */
export function secret(form: Form<'Secret'>, expansion: Expansion): Tree {
  const encoded = [...contentOf(form, expansion)].map(([key, value]) => [
    key,
    Buffer.isBuffer(value) ? value.toString('base64') : value,
  ]);
  return { type: form.type, data: some(Object.fromEntries(encoded) as Tree), immutable: form.immutable };
}

/** Key → bytes, or a reference that is still open. */
function contentOf(form: Form<'ConfigMap' | 'Secret'>, expansion: Expansion): Map<string, unknown> {
  const content = new Map<string, unknown>(
    entries(form.data).map(([key, value]) => [key, typeof value === 'string' ? Buffer.from(value) : value]),
  );
  for (const [key] of entries(form.files)) {
    const spot: Spot = [form.files ?? {}, key];
    if (content.has(key)) expansion.fail('invalid_value', `the key "${key}" is in both data and files`, spot);
    content.set(key, readFile(spot, expansion) ?? Buffer.alloc(0));
  }
  const bytes = [...content.values()].reduce<number>(
    (sum, value) => sum + (Buffer.isBuffer(value) ? value.length : 0),
    0,
  );
  if (bytes > MOST_BYTES) {
    expansion.fail('too_large', `it holds ${bytes} bytes, and Kubernetes takes 1 MiB`, [
      form,
      form.files ? 'files' : 'data',
    ]);
  }
  return content;
}

function readFile(spot: Spot, expansion: Expansion): Buffer | undefined {
  const path = expansion.early(spot, 'the name of a file');
  if (path === undefined) return undefined;
  const file = resolvePath(expansion.bundle.folder, path);
  const fail = (reason: string): undefined => expansion.fail('unreadable_file', `cannot read ${path}: ${reason}`, spot);
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return fail(stats ? 'it is not a file' : 'it does not exist');
    return stats.size > MOST_BYTES ? fail('it is over the 1 MiB that Kubernetes takes') : readFileSync(file);
  } catch (error) {
    return fail(messageOf(error));
  }
}
