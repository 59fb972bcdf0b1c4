import { fileURLToPath } from 'node:url';

/** A path in the installed package. This file is one level below its root, both in src/ and bundled in dist/. */
export function packagePath(relativePath: string): string {
  return fileURLToPath(new URL(`../${relativePath}`, import.meta.url));
}
