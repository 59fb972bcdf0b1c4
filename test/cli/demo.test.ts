import { readdirSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';

test('the demo shows three servers answering, and leaves nothing', async () => {
  const scratch = testFolder();
  const { stdout } = await execa(process.execPath, ['scripts/demo.js'], { cwd: repository, env: { TMPDIR: scratch } });
  expect(stdout.match(/^Hello from web-\d, one of web-1, web-2, web-3\.$/gm)).toHaveLength(3);
  expect(stdout).toContain('Hello from web-2, one of web-1, web-2, web-3.\nThis line is from its own folder.');
  await expect(fetch(/curl (\S+)/.exec(stdout)[1])).rejects.toThrow();
  expect(readdirSync(scratch).filter((name) => name.startsWith('provisioning'))).toEqual([]);
});
