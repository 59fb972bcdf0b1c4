import { join } from 'node:path';
import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { findYaml, loadFile, yamlNamesIn } from '../config/yaml/file.js';
import type { Lookup } from '../config/references/deferred.js';
import type { BundleRequest } from './load.js';

/** The names of the files in an infra's `bundles/`. */
export const bundleNames = (folder: string): string[] => yamlNamesIn(join(folder, 'bundles'));

/** Makes a function that reads bundles from `bundles/`. `known` resolves references in place of the environment. */
export function readerOf(folder: string, known?: Lookup): BundleRequest['read'] {
  return (name, validator, problems, position) => {
    const names = bundleNames(folder);
    const file = names.includes(name) ? findYaml(join(folder, 'bundles', name)) : undefined;
    if (file !== undefined) return loadFile(file, validator, problems, position, known);
    const hint = suggest(name, names) ?? `Write it in bundles/${name}.yaml.`;
    throw new ProvisioningError('unknown_bundle', `there is no bundle "${name}"`, { position, hint });
  };
}
