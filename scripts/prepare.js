// Stops `npm install --global GIT-URL` with the remedy. npm installs no build tools there, and would link the command to
// a temporary clone that it then deletes.
import { existsSync } from 'node:fs';

if (process.env.npm_config_global === 'true' && !existsSync('node_modules/esbuild')) {
  console.error('npm cannot build this package during a global install. Pack it first:');
  console.error('  npm install --global "./$(npm pack --silent GIT-URL)"');
  process.exitCode = 1;
}
