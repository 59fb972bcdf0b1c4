import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Problems } from '../../src/base/errors/problems.js';
import { loadInfra } from '../../src/config/settings/load.js';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';

const example = (path) => readFileSync(join(repository, 'examples/topology', path), 'utf8');

export const FARM = 'library/classes/farm.yaml';
export const SETTINGS = example('settings.yaml');
export const CLASS = example(FARM);

/** Loads the example with these files over it. Each error has `at`: the file and the text of every line it shows. */
export function load(files = {}, options = undefined) {
  const site = ['package.yaml', 'default/install.sh'].map((file) => `library/clusters/site/${file}`);
  const base = Object.fromEntries(['settings.yaml', FARM, ...site].map((path) => [path, example(path)]));
  return loadFolder(testFolder({ ...base, ...files }), options);
}

export async function loadFolder(folder, options = undefined) {
  const problems = new Problems();
  const infra = await loadInfra(join(folder, 'settings.yaml'), problems, options);
  const servers = Object.fromEntries([...infra.servers].map(([hostname, { settings }]) => [hostname, settings]));
  return { infra, servers, errors: errorsOf(() => problems.throwIfAny()) };
}

export function errorsOf(attempt) {
  try {
    attempt();
    return [];
  } catch (refusal) {
    return refusal.errors.map(({ code, message, hint, position, related }) => ({
      ...{ code, message, hint },
      at: [position, ...related].map(({ file, text }) => `${basename(file)}: ${text.trim()}`),
    }));
  }
}

/** The text with one passage replaced, which must be there. */
export function swap(text, from, to) {
  if (!text.includes(from)) throw new Error(`no "${from}" to replace`);
  return text.replace(from, () => to);
}
