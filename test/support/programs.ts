import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, test } from 'vitest';

export const isRoot = process.getuid?.() === 0;

export function findProgram(name, { isLastWanted = false } = {}) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/sbin'];
  const found = folders.map((folder) => join(folder, name)).filter((path) => existsSync(path));
  return found.at(isLastWanted ? -1 : 0);
}

/** Other projects' test files, read in place. Undefined where they are not at hand. */
export const testData = process.env.PROVISIONING_TEST_DATA;

function lack(need) {
  if (need === 'root') return isRoot ? undefined : 'root';
  if (need === 'on-demand') return process.env.PROVISIONING_TEST_ALL ? undefined : 'PROVISIONING_TEST_ALL=1';
  if (need === 'test-data') return testData ? undefined : 'PROVISIONING_TEST_DATA';
  return findProgram(need) ? undefined : need;
}

/**
 * A `describe` for tests that need system programs, 'root' or 'test-data', or that run only 'on-demand'.
 * It skips with the reason for a user. In CI a missing program fails.
 */
export function describeWith(needs, title, body) {
  const missing = needs.filter(lack);
  if (missing.length === 0) return describe(title, body);
  const reason = `needs ${missing.map(lack).join(', ')}`;
  const mustFail = process.env.CI && missing.some((need) => !['root', 'test-data', 'on-demand'].includes(need));
  return test(title, (context) => {
    if (mustFail) throw new Error(reason);
    process.stderr.write(`skipped: ${title} (${reason})\n`);
    context.skip(reason);
  });
}
