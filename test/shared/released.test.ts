import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package-root.js';

// An included file is part of a package's digest. Any change here would run users' own install scripts again when they
// upgrade the tool, and those may restart their services. Change shared/system instead.
test('shared/debian.sh stays as it was released', () => {
  const digest = createHash('sha256').update(readFileSync(packagePath('shared/debian.sh')));
  expect(digest.digest('hex')).toBe('b7610875637e2702d8d77d3e7d1ae6cc62c1f33dd0ad60a2a030f59845b9a536');
});
