import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { variableFiles } from '../../scripts/variables.js';
import { ALL_COMMANDS } from '../../src/workflows/table.js';
import { COMMANDS } from '../../src/commands/catalogue/catalogue.js';
import { buildProgram } from '../../src/commands/catalogue/program.js';
import { nameOf } from '../../src/commands/catalogue/spec.js';
import { repository } from '../support/command.js';
import { blocksOf, pages } from './pages.js';

test('every command has a handler and an example', () => {
  expect(Object.keys(ALL_COMMANDS).sort()).toEqual(COMMANDS.map(nameOf).sort());
  expect(COMMANDS.filter(({ examples }) => examples.length === 0)).toEqual([]);
});

// The command reference holds the examples of --help.
test('the command line takes every command that the manual shows', () => {
  const lines = Object.keys(pages).flatMap((page) =>
    blocksOf(page, 'sh').flatMap((block) => block.match(/(?<=\bprovisioning )[^|<>#&)\n]+/g) ?? []),
  );
  expect(lines.length).toBeGreaterThan(100);
  for (const line of lines) {
    const onRequest = vi.fn();
    const words = line.match(/'[^']*'|"[^"]*"|\S+/g).map((word) => word.replace(/^['"]|['"]$/g, ''));
    expect(() => buildProgram(onRequest).parse(words, { from: 'user' }), line).not.toThrow();
    expect(onRequest, line).toHaveBeenCalledOnce();
  }
});

test('every link in the manual leads to a file, and to a heading in it', () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/^#+ |[^\w -]/g, '')
      .replaceAll(' ', '-');
  const broken = Object.entries(pages).flatMap(([page, text]) =>
    [...text.matchAll(/\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const headings = pages[target]?.match(/^#+ .*/gm) ?? [];
      const holds = existsSync(repository + target) && (!anchor || headings.map(anchorOf).includes(anchor));
      return holds ? [] : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test('the index leads to every page', () => {
  const linked = [...pages['docs/README.md'].matchAll(/\]\(([^)#]+)/g)].map(([, path]) => join('docs', path));
  expect(Object.keys(pages).filter((page) => !page.endsWith('README.md') && !linked.includes(page))).toEqual([]);
});

test('no written table is too wide for a terminal', () => {
  const written = Object.entries(pages).filter(([, text]) => !text.startsWith('<!-- Written by'));
  const isWide = (text) => /^\|.{130,}$/m.test(text.replaceAll(/<!-- prettier-ignore -->\n(\|.*\n)+/g, ''));
  expect(written.filter(([, text]) => isWide(text)).map(([page]) => page)).toEqual([]);
});

test('a default that is a list is shown as YAML that can be pasted into the settings', () => {
  const page = new Map(variableFiles()).get('docs/library/postgres.md');
  const [, shown] = /^\| `allow` \| list \| `(.*?)` \|/m.exec(page);
  const { vars } = parse(readFileSync(`${repository}taskservs/postgres/package.yaml`, 'utf8'));
  expect(shown).toContain('[{from: 10.0.0.0/8}, {from: ');
  expect(parse(shown)).toEqual(vars.allow.default);
});
