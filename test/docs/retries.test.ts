import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';

const COPIED = ['package.json', 'scripts', 'src', 'providers', 'schemas', 'docs', 'shared', 'clusters', 'taskservs'];
const CHANGES = [
  ['src/providers/cloud/waiter.ts', /throttled: \d+/, 'throttled: 77', 'concepts/providers', '| Rate limit | 77 |'],
  ['clusters/backups/default/lib/agent.sh', /sleep \d+/, 'sleep 420', 'guides/backups', 'once after 7 minutes'],
  ['shared/https/renew.sh', /2 \* minutes : \d+/, '2 * minutes : 7', 'library/https', 'waits 7 minutes'],
  ['src/base/retry-defaults.ts', /backoff: \d+/, 'backoff: 7', 'reference/workflow', 'before. Default: 7'],
];

test('a retry figure that changes in the code makes its page stale, until that is generated again', async () => {
  const cwd = testFolder({});
  for (const path of COPIED) cpSync(repository + path, join(cwd, path), { recursive: true });
  symlinkSync(`${repository}node_modules`, join(cwd, 'node_modules'));
  const read = (path) => readFileSync(join(cwd, path), 'utf8');
  for (const [path, before, after] of CHANGES) writeFileSync(join(cwd, path), read(path).replace(before, after));

  const checked = await execa('node', ['scripts/generate.js', '--check'], { cwd, reject: false });
  expect(checked.exitCode).toBe(1);
  await execa('node', ['scripts/generate.js'], { cwd });
  for (const [, , , page, text] of CHANGES) {
    expect(checked.stderr).toContain(`docs/${page}.md is stale`);
    expect(read(`docs/${page}.md`)).toContain(text);
  }
});
