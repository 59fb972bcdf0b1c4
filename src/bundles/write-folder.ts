import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { refusal } from '../base/errors/problems.js';
import type { Rendering } from './render.js';

/**
 * Writes one file per object, numbered so that `kubectl apply -f FOLDER` takes them in order. It replaces the files
 * of an earlier rendering, which it knows by their first line. Returns the paths.
 */
export function writeFolder(folder: string, bundle: string, { objects }: Rendering, holdsSecrets: boolean): string[] {
  const header = `# Rendered by provisioning from the bundle ${bundle}.\n`;
  const width = Math.max(3, String(objects.length).length);
  const files = objects.map(({ resource, object, yaml }, index) => ({
    name: `${String(index + 1).padStart(width, '0')}-${resource.replace(/[^\w.-]/g, '_').slice(0, 200)}.yaml`,
    text: header + yaml,
    mode: holdsSecrets || object.kind === 'Secret' ? 0o600 : 0o666,
  }));
  mkdirSync(folder, { recursive: true });
  const present = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => /^\d+-.*\.yaml$/.test(name));
  const earlier = present.filter(
    (entry) => entry.isFile() && readFileSync(join(folder, entry.name), 'utf8').startsWith(header),
  );
  const inTheWay = present.find((entry) => !earlier.includes(entry) && files.some(({ name }) => name === entry.name));
  if (inTheWay) {
    const message = `${join(folder, inTheWay.name)} exists, and was not rendered from the bundle ${bundle}`;
    throw refusal('file_exists', message, { hint: 'Choose another folder.' });
  }
  for (const { name } of earlier) rmSync(join(folder, name));
  for (const { name, text, mode } of files) writeFileSync(join(folder, name), text, { mode, flag: 'wx' });
  return files.map(({ name }) => join(folder, name));
}
