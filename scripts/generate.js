// Writes the files that are derived from the source. With --check it fails if one is stale.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { helperFiles } from './helpers.js';
import { referenceFiles } from './reference.js';
import { retryFiles } from './retries.js';
import { schemaFiles } from './schemas.js';
import { variableFiles } from './variables.js';

const files = [
  ...(await schemaFiles()),
  ...(await referenceFiles()),
  ...variableFiles(),
  ...(await retryFiles()),
  ...helperFiles(),
];
for (const [path, content] of files) {
  if (existsSync(path) && readFileSync(path, 'utf8') === content) continue;
  if (process.argv.includes('--check')) {
    console.error(`${path} is stale: run "npm run generate"`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, content);
  }
}
