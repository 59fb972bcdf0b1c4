import Type from 'typebox';
import { apiOptions } from './api-options.js';
import { bundleFile, bundleForms, publishedBundle } from './bundle.js';
import { classFile, publishedClass } from './class.js';
import { cluster } from './cluster.js';
import { countOrPercentage, duration, hostname, installMode, name } from './definitions.js';
import { manifest } from './package.js';
import { installRecord, jobRecord, kept, roster } from './record.js';
import { defaults, server } from './server.js';
import { settings } from './settings.js';
import { workflow } from './workflow.js';

const definitions = Type.Object({
  name: name('The name of an infra, package, profile or role'),
  hostname: hostname("A server's name"),
  duration: duration('A length of time; a bare number is seconds'),
  count_or_percentage: countOrPercentage('A number of servers'),
  install_mode: installMode,
});

/** Written to schemas/NAME.schema.json. */
export const published = {
  settings,
  defaults,
  server,
  cluster,
  package: manifest,
  class: publishedClass,
  bundle: publishedBundle(),
  workflow,
  definitions,
};

/** Compiled at build time, and imported from `#validators`. */
export const validated = { settings, manifest, classFile, jobRecord, installRecord, roster, kept, apiOptions };

/** Imported from `#bundle-schemas`, and compiled only when a bundle needs one. */
export const forBundles = { bundleFile, bundleForms };

/** Compiled at build time too, but imported from `#workflow-validator`, so that only workflows load it. */
export const forWorkflows = { workflow };
