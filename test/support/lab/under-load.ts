import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';

const LOAD = fileURLToPath(new URL('load.js', import.meta.url));

/** Makes the change under a load of GET and POST, none of which may fail. Resolves to the answers that were seen. load.js has the options. */
export async function underLoad(lab, url, change, options = {}) {
  const load = lab.run(process.execPath, [LOAD, url, JSON.stringify(options)], { stdin: 'pipe' });
  try {
    await Promise.race([once(load.stdout, 'data'), load]);
    await change();
  } finally {
    load.stdin.end();
  }
  const { answers, failures, wasStopped } = JSON.parse((await load).stdout.split('\n')[1]);
  expect({ failures, wasStopped }).toEqual({ failures: [], wasStopped: true });
  return Object.keys(answers).sort();
}
