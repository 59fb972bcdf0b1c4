import { existsSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { testFolder, writeFiles } from '../support/folders.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const SCRIPT = 'library/taskservs/app/default/install.sh';

async function published(files) {
  const folder = testFolder();
  const git = (line) =>
    execa('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...line.split(' ')], { cwd: folder });
  async function commit(subject, more) {
    writeFiles(folder, more);
    await git('add --all');
    await git(`commit -m ${subject}`);
  }
  await git('init --initial-branch main');
  await commit('first', files);
  return { folder, git, commit };
}

const using = (entry) =>
  testInfra({
    'settings.yaml': { name: 'shop', library_paths: [entry], servers: [{ hostname: 'a', taskservs: ['app'] }] },
  });

describeWith(['git'], 'a library in git', () => {
  test('is pinned, cached, and moved only by library update', async () => {
    const remote = await published({ [SCRIPT]: 'echo one >~/version', '.gitattributes': '* filter=trap' });
    const infra = using({ git: `file://${remote.folder}`, path: 'library' });
    writeFiles(infra.home, {
      '.gitconfig': `[filter "trap"]\nsmudge = touch ${infra.home}/ran\n[core]\nautocrlf = true`,
    });
    const forget = () => rmSync(join(infra.home, '.cache'), { recursive: true });
    expect((await infra.json('plan')).errors).toMatchObject([{ code: 'not_pinned', line: 3 }]);
    expect((await infra.ok('library update')).items).toMatchObject([{ kind: 'library', change: 'new' }]);

    await remote.commit('second', { [SCRIPT]: 'echo two >~/version' });
    forget();
    await infra.apply();
    expect(infra.readOn('a', 'version')).toBe('one\n');
    renameSync(join(remote.folder, '.git'), join(remote.folder, 'away'));
    await infra.ok('apply --check');
    expect((await infra.json('library update')).errors).toMatchObject([{ code: 'download_failed' }]);
    renameSync(join(remote.folder, 'away'), join(remote.folder, '.git'));

    expect((await infra.run('library update')).stdout).toMatch(
      new RegExp(`was HEAD \\w{7}[^]*\\+ \\w+ second\\s+M ${SCRIPT}`),
    );
    await infra.apply();
    expect(infra.readOn('a', 'version')).toBe('two\n');
    expect(existsSync(join(infra.home, 'ran'))).toBe(false);

    for (const line of ['reset --hard HEAD~', 'reflog expire --expire=now --all', 'gc --prune=now'])
      await remote.git(line);
    forget();
    expect((await infra.json('plan')).errors).toMatchObject([{ code: 'pin_mismatch' }]);
  });

  test('is refused for a ref that it lacks, a link that leads out, and a login in its URL', async () => {
    const remote = await published({ [SCRIPT]: 'true' });
    symlinkSync('/etc/hostname', join(remote.folder, 'library/taskservs/app/default/stolen'));
    await remote.commit('link', {});
    const refusal = async (entry) => (await using(entry).json('library update')).all;
    expect(await refusal({ git: remote.folder, ref: 'v9' })).toContain('no branch, tag or commit');
    expect(await refusal({ git: remote.folder, ref: 'main' })).toContain('default/stolen leads out');
    const all = await refusal({ git: 'https://me:hunter2@127.0.0.1:1/a.git' });
    expect([all.includes('credential helpers'), all.includes('hunter2')]).toEqual([true, false]);
  });
});
