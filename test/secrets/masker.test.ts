import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Masker } from '../../src/config/secrets/masker.js';
import { describeWith } from '../support/programs.js';

const seeded = { seed: 7, numRuns: 300 };
const cutsOf = fc.array(fc.nat(), { maxLength: 30 });
const base64 = (text) => Buffer.from(text).toString('base64');

function maskerOf(...secrets) {
  const masker = new Masker();
  secrets.forEach((secret) => masker.add(secret));
  return masker;
}

function streamed(masker, input, cuts) {
  const bytes = Buffer.from(input);
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const stream = masker.stream();
  return Buffer.concat([
    ...edges.slice(1).map((end, index) => stream.write(bytes.subarray(edges[index], end))),
    stream.end(),
  ]);
}

/** ZQ stands between all the awkward characters, so that it is left over wherever a form was missed. */
const awkward = (...characters) =>
  fc
    .tuple(
      fc.constantFrom('', "'", "''"),
      fc.array(fc.constantFrom(...characters), { minLength: 1, maxLength: 6 }),
      fc.constantFrom('', "'", '\n'),
    )
    .map(([start, middle, end]) => `${start}ZQ${middle.join('ZQ')}ZQ${end}`);
const anyAwkward = awkward(...`'"\\$\`/+&<> !*~%=\n\t\r\x01\x1b\x7fé€😀`, "''");

test('overlapping secrets leave no part visible, wherever the chunks end', () => {
  const word = (maxLength) => fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength: 1, maxLength, size: 'max' });
  fc.assert(
    fc.property(fc.array(word(5), { maxLength: 4 }), word(150), cutsOf, (secrets, text, cuts) => {
      let expected = '';
      for (let at = 0, covered = 0; at < text.length; at++) {
        const length = Math.max(
          0,
          ...secrets.filter((secret) => text.startsWith(secret, at)).map((secret) => secret.length),
        );
        if (at >= covered) expected += length ? '***' : text[at];
        covered = Math.max(covered, at + length);
      }
      expect(maskerOf(...secrets).text(text)).toBe(expected);
      expect(String(streamed(maskerOf(...secrets), text, cuts))).toBe(expected);
    }),
    seeded,
  );
});

test('masks base64 at any alignment, wrapped anywhere', () => {
  const secrets = fc.string({ unit: 'grapheme', minLength: 8, maxLength: 90, size: 'max' }).map((text) => `<${text}>`);
  const layout = fc.tuple(
    fc.constantFrom('base64', 'base64url'),
    fc.constantFrom(64, 76, 9999),
    fc.constantFrom('\n', '\r\n', '\n    '),
  );
  fc.assert(
    fc.property(secrets, fc.nat(120), layout, cutsOf, (secret, before, [encoding, width, newline], cuts) => {
      const encoded = Buffer.from(`${'.'.repeat(before)}${secret}....`).toString(encoding);
      const wrapped = encoded.match(new RegExp(`.{1,${width}}`, 'g')).join(newline);
      const masked = String(streamed(maskerOf(secret), wrapped, cuts));
      expect(masked).toBe(maskerOf(secret).text(wrapped));
      const visible = masked.replace(/\s/g, '').split('***');
      expect(visible).toHaveLength(2);
      expect(visible[0].length).toBeLessThanOrEqual(Math.ceil((before * 4) / 3));
      expect(visible[1].replaceAll('=', '').length).toBeLessThanOrEqual(7);
    }),
    seeded,
  );
});

test('masks JSON and URL encodings', () => {
  const encoders = [
    JSON.stringify,
    (text) => JSON.stringify(JSON.stringify(text)),
    encodeURIComponent,
    encodeURI,
    (q) => new URLSearchParams({ q }),
  ];
  fc.assert(
    fc.property(anyAwkward, cutsOf, (secret, cuts) => {
      const text = encoders.map((encode) => encode(`a ${secret} b`)).join('\n');
      expect(String(streamed(maskerOf(secret), text, cuts))).not.toContain('ZQ');
    }),
    seeded,
  );
});

test.each([
  ['pä/ss<1>', 'p\\u00e4/ss<1> pä/ss\\u003c1\\u003e p\\u00e4\\/ss<1>', '*** *** ***'],
  ['a b/c!', 'a%20b%2Fc%21 a+b%2fc%21 a%20b/c%21', '*** *** ***'],
  ['hunter2', `${base64('hunter2')} ${base64('hunter2\n')}`, '*** ***'],
  ['token\n', 'a token\nb', 'a ***\nb'],
  ['{\n  first line\n  second line\n}', 'second line, { first line }', '***, { *** }'],
  ['ab', `ab ${base64('ab')} YW`, `*** ${base64('ab')} YW`],
  ['x\ud800y', 'x\ud800y x\\ud800y', '*** ***'],
  [' \n', 'a \nb', 'a \nb'],
  ['', 'text', 'text'],
])('with the secret %j, %j becomes %j', (secret, text, expected) => {
  expect(maskerOf(secret).text(text)).toBe(expected);
});

test('binary data passes through unchanged around a secret', () => {
  const junk = fc.uint8Array({ maxLength: 500, size: 'max' });
  fc.assert(
    fc.property(junk, junk, cutsOf, (before, after, cuts) => {
      const around = (text) => Buffer.concat([before, Buffer.from(text), after]);
      expect(streamed(maskerOf('sécret-value'), around('sécret-value'), cuts).toString('hex')).toBe(
        around('***').toString('hex'),
      );
    }),
    seeded,
  );
});

test('holds back only what could begin a secret, also one added later', () => {
  const masker = new Masker();
  const stream = masker.stream();
  const chunk = Buffer.from('free');
  expect(stream.write(chunk)).toBe(chunk);
  masker.add('password');
  const shown = ['a pass', 'age\n', 'pass', 'word', ' pas'].map((text) => String(stream.write(Buffer.from(text))));
  expect([...shown, String(stream.end())]).toEqual(['a ', 'passage\n', '', '***', ' ', 'pas']);
});

test('never delays an ordinary line, or one that ends in a digest', () => {
  const digest = (text) => createHash('sha256').update(text).digest('hex');
  const stream = maskerOf(
    ...Array.from({ length: 50 }, (_, index) => `${String.fromCharCode(65 + index)}-${digest(`${index}`)}`),
  ).stream();
  fc.assert(
    fc.property(fc.lorem({ maxCount: 20 }), (words) => {
      for (const line of [`${words}\n`, `sha256:${digest(words)}\n`])
        expect(String(stream.write(Buffer.from(line)))).toBe(line);
    }),
    seeded,
  );
});

describeWith(['dash', 'bash', 'busybox', 'base64'], 'what real programs print', () => {
  test.each([
    ['dash', 'C'],
    ['bash', 'C'],
    ['bash', 'C.UTF-8'],
    ['busybox sh', 'C.UTF-8'],
  ])('%s -x in the locale %s', (shell, LC_ALL) => {
    const [program, ...args] = shell.split(' ');
    fc.assert(
      fc.property(anyAwkward, (S) => {
        const script = 'copy=$S; : "$S" "--key=$S" "a $S b"; export copy; export -p';
        const { stdout, stderr } = spawnSync(program, [...args, '-xc', script], {
          env: { PATH: process.env.PATH, LC_ALL, S },
          stdio: ['ignore', 'pipe', 'pipe'],
        });
        expect(String(stderr)).toContain('ZQ');
        expect(maskerOf(S).text(`${stderr}${stdout}`)).not.toContain('ZQ');
      }),
      { ...seeded, numRuns: 100 },
    );
  });

  test('base64', () => {
    const input = 'a long secret, '.repeat(12);
    expect(maskerOf(input).text(String(spawnSync('base64', { input }).stdout))).toBe('***\n');
  });
});
