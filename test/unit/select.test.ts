import { expect, test } from 'vitest';
import { matcherOf } from '../../src/config/settings/select.js';

test('a glob matches the same names wherever they stand in a list', () => {
  const names = ['web-1', 'db-1', 'web-2'];
  expect(names.filter(matcherOf('web-*'))).toEqual(['web-1', 'web-2']);
  expect(names.some(matcherOf('cache-*'))).toBe(false);
});
