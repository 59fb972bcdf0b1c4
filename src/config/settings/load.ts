import { dirname, join } from 'node:path';
import type { Settings } from '../../../schemas/source/settings.js';
import { Problems } from '../../base/errors/problems.js';
import { subfolders } from '../library/folder.js';
import { Library } from '../library/library.js';
import { libraryRoots } from '../library/roots.js';
import { loadSchemaCompiler } from '../yaml/user-schema.js';
import { mapChildren, positionOf } from '../yaml/tree.js';
import type { Validator } from '../yaml/schema.js';
import { readSource, type Source } from '../yaml/source.js';
import type { Reference } from '../references/deferred.js';
import { lookalikeWarnings } from '../references/lookalikes.js';
import { addAccounts } from './accounts.js';
import { addBackups } from './backups.js';
import { addBalancers } from './balancers.js';
import { addZones } from './dns.js';
import { freezeInfra, type Infra, type InfraDraft } from './infra.js';
import { addClusters } from './installs.js';
import { readSettings } from './read.js';
import { moveToProvider } from './rehearsal.js';
import { addServers } from './servers.js';
import { checkReferences } from './target.js';

export interface LoadOptions {
  /** Runs every server on this provider instead of its own. */
  provider?: string;
  /** Fetches no library, and loads no provider from outside the project, and so runs none of the infra's code. */
  builtInOnly?: boolean;
  /** Stands for the content of the settings file, for trying an edit before it is written. */
  source?: Source;
  /** Makes a change that is not in the file yet. */
  amend?(settings: Settings): void;
}

/** Reads an infra, noting every mistake in `problems`. Throws only where the settings cannot be parsed at all. */
export async function loadInfra(file: string, problems: Problems, options: LoadOptions = {}): Promise<Infra> {
  const folder = dirname(file);
  const unset: Reference[] = [];
  const read = problems.attempt(() => readSettings(options.source ?? readSource(file), problems, unset));
  if (!read) problems.throwIfAny();
  const { settings = {}, files = [] } = read ?? {};
  // Without one of its libraries, every package of that would be reported as missing.
  const roots = await libraryRoots(settings, folder, !options.builtInOnly, problems).catch((error: unknown) =>
    problems.note(error),
  );
  if (!roots) problems.throwIfAny();
  const library = new Library(folder, roots ?? []);
  const ownLibraries = library.roots.slice(0, -1).map((root) => root.folder);
  const infra: InfraDraft = {
    name: settings.name ?? '',
    folder,
    file,
    settings,
    library,
    searchFolders: [...new Set([...files.map((each) => dirname(each)), ...ownLibraries])],
    accounts: new Map(),
    servers: new Map(),
    clusters: new Map(),
    installs: new Map(),
    balancers: new Map(),
    zones: new Map(),
    variableSchemas: new Map(),
    unset,
    warnings: lookalikeWarnings(settings),
    isRehearsal: options.provider !== undefined,
  };
  const { provider } = options;
  options.amend?.(infra.settings);
  if (infra.settings.topologies) {
    const { Topologies } = await import('../topologies/topologies.js');
    infra.topologies = new Topologies(infra, provider);
    infra.topologies.expand(await loadSchemaCompiler(), problems);
  }
  if (provider !== undefined) moveToProvider(infra.settings, provider, infra.warnings);
  await addAccounts(infra, problems, options.builtInOnly);
  addServers(infra, problems);
  addBackups(infra, problems);
  addClusters(infra, problems);
  addBalancers(infra, problems);
  addZones(infra, problems);
  await compileVariableSchemas(infra, problems);
  checkReferences(infra, problems);
  // Skip these warnings if a mistake has dropped a server, since its clusters and folders would look unused.
  if (infra.servers.size >= (infra.settings.servers?.length ?? 0)) warnOfUnused(infra);
  return freezeInfra(infra);
}

async function compileVariableSchemas(infra: InfraDraft, problems: Problems): Promise<void> {
  const packages = new Set([...infra.installs.values()].flatMap((install) => install.package ?? []));
  const withVariables = [...packages].filter(({ manifest }) => manifest.vars);
  if (withVariables.length === 0) return;
  const compile = await loadSchemaCompiler();
  for (const found of withVariables) {
    const schemas = new Map<string, Validator>();
    for (const [name, written] of Object.entries(found.manifest.vars ?? {})) {
      // These say who gets the variable and how, and are no part of its schema.
      const schema = mapChildren(written, (value, key) => (key === 'roles' || key === 'upload' ? undefined : value));
      const validator = problems.attempt(() => compile(schema, `vars.${name}`, positionOf(found.manifest.vars, name)));
      schemas.set(name, validator ?? compile({ default: '' }, name, undefined));
    }
    infra.variableSchemas.set(found, schemas);
  }
}

function warnOfUnused({ folder, settings, servers, clusters, warnings }: Infra): void {
  for (const name of Object.keys(settings.clusters ?? {}).filter((each) => !clusters.has(each)))
    warnings.push(`clusters.${name} is never used: no server lists it`);
  for (const kinds of ['taskservs', 'clusters']) {
    for (const name of subfolders(join(folder, kinds))) {
      for (const hostname of subfolders(join(folder, kinds, name)).filter((each) => !servers.has(each))) {
        warnings.push(`${kinds}/${name}/${hostname} is never used: the settings have no server "${hostname}"`);
      }
    }
  }
}
