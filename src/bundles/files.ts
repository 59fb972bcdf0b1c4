import { existsSync, readdirSync } from 'node:fs';
import { extname, join } from 'node:path';
import { ProvisioningError } from '../errors/error.js';
import { suggest } from '../errors/suggest.js';
import { findYaml, loadFile, YAML_ENDINGS } from '../load/file.js';
import type { BundleRequest } from './load.js';

/** The names of the files in an infra's `bundles/`. */
export function bundleNames(folder: string): string[] {
  const files = existsSync(join(folder, 'bundles')) ? readdirSync(join(folder, 'bundles')) : [];
  const names = files.filter((file) => YAML_ENDINGS.includes(extname(file)) && !file.startsWith('.'));
  return [...new Set(names.map((file) => file.slice(0, -extname(file).length)))].sort();
}

export function readerOf(folder: string): BundleRequest['read'] {
  return (name, validator, problems, position) => {
    const names = bundleNames(folder);
    const file = names.includes(name) ? findYaml(join(folder, 'bundles', name)) : undefined;
    if (file !== undefined) return loadFile(file, validator, problems, position);
    const hint = suggest(name, names) ?? `Write it in bundles/${name}.yaml.`;
    throw new ProvisioningError('unknown_bundle', `there is no bundle "${name}"`, { position, hint });
  };
}
