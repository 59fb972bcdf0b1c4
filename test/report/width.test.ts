import { Chalk } from 'chalk';
import { expect, test } from 'vitest';
import { PLAIN_SCREEN } from '../../src/report/style.js';
import { table } from '../../src/report/table.js';
import { wrap } from '../../src/report/width.js';
import { testInfra } from '../support/infra.js';

test('a table aligns wide characters, emoji, combining marks and colours', () => {
  const red = new Chalk({ level: 1 }).red('✖ ab');
  const rows = ['東京都', '🚀', 'e\u0301', red].map((cell) => [cell, 'x']);
  expect(table(PLAIN_SCREEN, rows)).toEqual(['東京都  x', '🚀      x', 'e\u0301       x', `${red}    x`]);
});

test('text wraps by its width on the screen, and never inside a word', () => {
  expect(wrap('東京 大阪 京都', 9)).toEqual(['東京 大阪', '京都']);
  expect(wrap('see /a/very/long/path now\n\nend', 8)).toEqual(['see', '/a/very/long/path', 'now', '', 'end']);
});

test('a huge line is left for the terminal to wrap', () => {
  const line = '東京 '.repeat(100_000);
  expect(wrap(line, 80)).toEqual([line]);
});

test("an error's caret points past wide characters", async () => {
  const infra = testInfra({ 'settings.yaml': 'name: shop\nx-a: { 東京: 1, b: *c }\n' });
  expect((await infra.run('validate')).stderr).toContain(`│ x-a: { 東京: 1, b: *c }\n     │ ${' '.repeat(19)}^`);
});
