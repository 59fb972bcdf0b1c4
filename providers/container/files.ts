import { packagePath } from '../../src/package-root.js';

export function providerFile(name: string): string {
  return packagePath(`providers/container/${name}`);
}
