import fc from 'fast-check';
import { fileURLToPath } from 'node:url';
import { renderBundle } from '../../src/api/index.js';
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

const joined = (pieces, maxLength) =>
  fc.array(fc.constantFrom(...pieces.split(' ')), { minLength: 1, maxLength }).map((each) => each.join(''));

/** These two are often valid, and otherwise close to it. */
export const quantityLike = fc
  .tuple(joined('0 1 25 007 . + -', 3), fc.option(joined('n m k K M G E i Ki Ei e E e3 e-3 e999 B 2', 2), { nil: '' }))
  .map((parts) => parts.join(''));

export const scheduleLike = fc.oneof(
  fc
    .tuple(fc.nat(4), joined(`* ? 0 1 1 6 7 12 24 31 60 ${'9'.repeat(20)} - / , */ 1- jan DEC mon SUN L #`, 3))
    .map(([field, text]) => Array(5).fill('*').with(field, text).join(' ')),
  joined(`1h 30m 1.5s 0s 5 d ms . - ${'9'.repeat(20)}h`, 2).map((duration) => `@every ${duration}`),
);
