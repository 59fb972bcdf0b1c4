import { readdirSync, readFileSync } from 'node:fs';
import { repository } from '../support/command.js';

const below = readdirSync(`${repository}docs`, { recursive: true }).filter((path) => path.endsWith('.md'));

/** Path → text. */
export const pages = Object.fromEntries(
  ['README.md', ...below.sort().map((path) => `docs/${path}`)].map((path) => [
    path,
    readFileSync(repository + path, 'utf8'),
  ]),
);

export const blocksOf = (page, language) =>
  [...pages[page].matchAll(/^```(\w*)\n(.*?)^```/gms)].flatMap(([, tag, text]) => (tag === language ? [text] : []));
