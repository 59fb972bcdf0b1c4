import { settings } from '#validators';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { Problems } from '../../src/base/errors/problems.js';
import { Source } from '../../src/config/yaml/source.js';
import { formatPath } from '../../src/config/yaml/tree.js';
import { parseYaml } from '../../src/config/yaml/yaml.js';
import { substitute } from '../../src/config/references/deferred.js';
import { parsePath, parseReferences } from '../../src/config/references/parse.js';
import { parseOutputs } from '../../src/remote/runner/outputs.js';
import { formatDuration, parseDuration } from '../../src/base/text/duration.js';
import { seeded, soup } from '../support/fuzz.js';

const SEEDED = seeded(500);
const nowhere = () => undefined;
const referenceSoup = soup('$', '${{', '}}', ' ', 'a', '.', '[', ']', '"', '0', '{', '\n');

test('any text is a value or a clear error, and is itself again once escaped', () => {
  const property = fc.property(referenceSoup, (text) => {
    try {
      parseReferences(text, nowhere);
    } catch (error) {
      expect(error).toBeInstanceOf(ProvisioningError);
    }
    expect(
      parseReferences(
        text.replaceAll('${{', () => '$${{'),
        nowhere,
      ),
    ).toBe(text);
  });
  fc.assert(property, SEEDED);
});

test('what a reference yields is never expanded again', () => {
  const property = fc.property(referenceSoup, (text) => {
    const once = substitute(parseReferences('<${{ a }}${{ b }}>', nowhere), ({ path }) =>
      path[0] === 'a' ? text : undefined,
    );
    expect(substitute(once, () => 'B')).toBe(`<${text}B>`);
  });
  fc.assert(property, SEEDED);
});

test('a path reads back as it is printed', () => {
  const key = fc.oneof(fc.stringMatching(/^[\w.-]{1,8}$/), fc.nat(99));
  fc.assert(
    fc.property(
      fc.array(key, { maxLength: 4 }),
      (keys) => void expect(parsePath(formatPath(['root', ...keys]))).toEqual(['root', ...keys]),
    ),
    SEEDED,
  );
});

test('any YAML is a value, or mistakes that have a place', () => {
  const property = fc.property(
    soup(
      'a',
      ': ',
      '\n',
      '  ',
      '- ',
      '&x ',
      '*x',
      '<<',
      '{',
      '}',
      '[',
      ']',
      ',',
      '"',
      '!t ',
      '? ',
      '|',
      '---',
      '\t',
      '#',
    ),
    (text) => {
      const problems = new Problems();
      problems.attempt(() => parseYaml(new Source('file', text), problems, (value) => value));
      try {
        problems.throwIfAny();
      } catch ({ errors }) {
        for (const { position } of errors) expect(position.line).toBeLessThanOrEqual(text.split('\n').length);
      }
    },
  );
  fc.assert(property, SEEDED);
});

test('outputs read back as they were written, and a mistake never quotes its line', () => {
  const values = fc.dictionary(fc.stringMatching(/^[a-z][\w-]{0,5}$/), soup('a', '=', '<<', '\n', ' ', 'é'));
  const property = fc.property(values, (written) => {
    const lines = Object.entries(written).map(([key, value]) =>
      value.includes('\n') ? `${key}<<END\n${value}\nEND\n` : `${key}=${value}\n`,
    );
    const parsed = parseOutputs(lines.join(''));
    expect([parsed.values, parsed.mistake]).toEqual([new Map(Object.entries(written)), undefined]);
  });
  fc.assert(property, SEEDED);
  expect(parseOutputs('a=1\nhunter2\n').mistake).toBe('line 2 is not key=value or key<<END');
  expect(parseOutputs('a<<END\nb').mistake).toBe('the value of a has no closing line');
});

test.each([
  [300, 300_000],
  ['300', 300_000],
  ['90s', 90_000],
  ['1h 30m', 5_400_000],
  ['0.5s', 500],
  ['200ms', 200],
  ['9999d', 2 ** 31 - 1],
  ['', undefined],
  ['5 minutes', undefined],
  ['-1s', undefined],
])('the duration %j is %j ms', (written, milliseconds) => {
  expect(parseDuration(written)).toBe(milliseconds);
});

test('any duration fits a timer, is one that the schema takes, and prints as one that reads back', () => {
  const { pattern } = settings.schema.properties.defaults_servers.properties.running_timeout;
  const property = fc.property(soup('1', '90', '9'.repeat(200), '.5', 'ms', 's', 'm', 'h', 'd', ' ', '-'), (text) => {
    const milliseconds = parseDuration(text);
    expect(milliseconds !== undefined).toBe(new RegExp(pattern, 'u').test(text));
    if (milliseconds === undefined) return;
    expect(Number.isInteger(milliseconds) && milliseconds >= 0 && milliseconds < 2 ** 31).toBe(true);
    expect(Math.abs(parseDuration(formatDuration(milliseconds)) - milliseconds)).toBeLessThanOrEqual(500);
  });
  fc.assert(property, SEEDED);
});
