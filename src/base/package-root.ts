import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const ROOT = dirname(createRequire(import.meta.url).resolve('provisioning-cli/package.json'));

/** A path in the installed package. */
export const packagePath = (relativePath: string): string => join(ROOT, relativePath);
