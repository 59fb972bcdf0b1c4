import { readdirSync, readFileSync } from 'node:fs';
import { repository } from '../support/command.js';

const below = readdirSync(`${repository}docs`, { recursive: true }).filter((path) => path.endsWith('.md'));

/** Path → text. */
export const pages = Object.fromEntries(
  ['README.md', 'CONTRIBUTING.md', ...below.sort().map((path) => `docs/${path}`)].map((path) => [
    path,
    readFileSync(repository + path, 'utf8'),
  ]),
);

export const blocksOf = (page, language) =>
  [...pages[page].matchAll(/^```(\w*)\n(.*?)^```/gms)].flatMap(([, tag, text]) => (tag === language ? [text] : []));

/** The pages that walkthroughs.test.ts follows from start to end. */
export const GUIDES = ['docs/guides/ansible.md', 'docs/guides/writing-a-cluster.md'];

/** A guide's blocks in order. One is a file if the sentence before it ends with its path, and otherwise has commands. */
export const stepsOf = (text) =>
  [...text.matchAll(/(?:`([\w./-]+)`:)?\n\n```\w*\n(.*?)^```/gms)].map(([, path, block]) => ({ path, block }));
