// Installs the dependencies when they are missing or stale, so that one command works in a fresh clone.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  // The caller builds, and no dependency needs its install script.
  execSync('npm ci --include=dev --ignore-scripts', { stdio: 'inherit' });
}
