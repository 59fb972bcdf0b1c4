// The first line of a file that `init` or `new` writes names a schema for editors. Its path is relative, so that it
// holds in every checkout: either to the tool in the project's node_modules, or to a copy in the infra's folder.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { packagePath } from '../base/package-root.js';

type SchemaName = 'settings' | 'package';

const originalOf = (name: SchemaName): string => packagePath(`schemas/${name}.schema.json`);
const copyOf = (infra: string, name: SchemaName): string => join(infra, '.schemas', `${name}.schema.json`);
const isToolInProject = (infra: string): boolean =>
  /^(\.\.\/)*node_modules\//.test(relative(infra, originalOf('settings')));

/** `folder` is that of the file which gets the line. */
export function schemaLine(infra: string, name: SchemaName, folder: string = infra): string {
  const schema = isToolInProject(infra) ? originalOf(name) : copyOf(infra, name);
  return `# yaml-language-server: $schema=${relative(folder, schema)}`;
}

/** Writes the copies that `schemaLine` names, if it names any. Returns the files. */
export function copySchemasIfNeeded(infra: string): string[] {
  return isToolInProject(infra) ? [] : copySchemas(infra);
}

export function copySchemas(infra: string): string[] {
  return (['settings', 'package'] as const).map((name) => {
    const copy = copyOf(infra, name);
    mkdirSync(dirname(copy), { recursive: true });
    writeFileSync(copy, readFileSync(originalOf(name)));
    return copy;
  });
}
