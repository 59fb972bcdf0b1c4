import { packagePath } from '../../src/base/package-root.js';

export function providerFile(name: string): string {
  return packagePath(`providers/container/${name}`);
}
