import { existsSync } from 'node:fs';
import { hasCode, messageOf, ProvisioningError } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { resolvePath } from '../base/text/path.js';
import type { Upload } from '../config/library/upload.js';
import { referencesIn } from '../config/references/deferred.js';
import type { Infra, Install } from '../config/settings/infra.js';
import { variablesOf } from '../config/settings/variables.js';
import { childOf, positionOf, type Tree } from '../config/yaml/tree.js';

/** By variable: the files and folders that go along with an install. An empty variable sends nothing. */
export function uploadsOf(infra: Infra, install: Install, vars: Tree, problems: Problems): Map<string, Upload> {
  const uploads = new Map<string, Upload>();
  const written = variablesOf(install);
  for (const [name, schema] of Object.entries(install.package?.manifest.vars ?? {})) {
    if (schema.upload !== true) continue;
    const position = positionOf(written, name) ?? install.locate();
    // A server must not choose which of the operator's files it gets, nor may it through `vars` as one reference.
    const references = referencesIn(childOf(written, name) ?? (childOf(vars, name) ? written : undefined));
    if (references.some(({ path }) => path[0] !== 'env')) {
      problems.add('invalid_reference', `vars.${name} is an upload, so it can refer only to env`, { position });
      continue;
    }
    const value = vars[name];
    if (typeof value !== 'string' || value === '') continue;
    const path = resolvePath(infra.folder, value);
    if (!existsSync(path)) {
      problems.add('unreadable_file', `vars.${name} names ${value}, which does not exist`, {
        position,
        hint: "A relative path starts at the infra's folder.",
      });
      continue;
    }
    if (path === infra.folder) {
      const hint = 'That would send the settings and secrets along. Put the files in a folder of their own.';
      problems.add('invalid_value', `vars.${name} names the infra's own folder`, { position, hint });
      continue;
    }
    try {
      uploads.set(name, infra.library.upload(path, infra.searchFolders));
    } catch (error) {
      const code = hasCode(error, 'over_limit') ? 'over_limit' : 'unreadable_file';
      const hint = error instanceof ProvisioningError ? error.hint : undefined;
      problems.add(code, `vars.${name} cannot be uploaded: ${messageOf(error)}`, { position, hint });
    }
  }
  return uploads;
}
