import fc from 'fast-check';
import { fileURLToPath } from 'node:url';
import { renderBundle } from '../../src/index.js';
import { testFolder } from '../support/folders.js';

export const everyForm = fileURLToPath(new URL('fixtures/every-form', import.meta.url));

/** Renders `text` as the bundle `main`. `objects` is by resource. */
export async function rendered(text, { files = {}, ...options } = {}) {
  const folder = testFolder({ 'bundles/main.yaml': text, ...files });
  return byResource(await renderBundle('main', { folder, ...options }));
}

export const byResource = (rendering) => ({
  ...rendering,
  objects: Object.fromEntries(rendering.objects.map(({ resource, object }) => [resource, object])),
});

export async function mistakes(text, options) {
  const refusal = await rendered(text, options).then(
    () => ({ errors: [] }),
    (error) => error,
  );
  if (!refusal.errors) throw refusal;
  return refusal.errors;
}

const PIECES = `yes No ON y ~ null 0755 0o7 0x1F 1_000 1e3 .5 .inf 1:30 2001-01-01 << = - --- ... # : ? | > " ' \\ { [ & * ! % @ a é 😀`;

/** Text made of what some YAML reader treats specially. */
export const awkwardText = fc
  .array(
    fc.constantFrom(
      ...PIECES.split(' '),
      ' ',
      '\n',
      '\n',
      '\t',
      '\r',
      '\x00',
      '\x7f',
      '\x85',
      '\xa0',
      '\u2028',
      '\ufeff',
    ),
    { maxLength: 4 },
  )
  .map((pieces) => pieces.join(''));
