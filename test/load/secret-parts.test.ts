import { expect, test } from 'vitest';
import { secretParts } from '../../src/config/yaml/user-schema.js';

test('a part of a variable can be secret', () => {
  const account = { properties: { password: { secret: true }, tokens: { items: { secret: true } } } };
  const value = { a: { password: 'one', shell: 'sh' }, b: { tokens: ['two', 'three'] }, c: null };
  expect(secretParts({ additionalProperties: account }, value)).toEqual(['one', 'two', 'three']);
  expect(secretParts({ secret: true }, value)).toEqual([value]);
  expect(secretParts(undefined, value)).toEqual([]);
});
