import { cpSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { repository } from '../support/command.js';

/** Runs a program with the user's own npm settings, but not with the variables and the PATH of "npm run". */
export function runIn(cwd, [program, ...args], env = {}) {
  const own = Object.entries(process.env).filter(([name]) => !/^(npm_|PROVISIONING_|GITHUB_)/.test(name));
  const folders = process.env.PATH.split(':').filter((folder) => !folder.includes('node_modules'));
  const PATH = [dirname(process.execPath), ...folders].join(':');
  const quiet = { npm_config_audit: 'false', npm_config_fund: 'false', npm_config_prefer_offline: 'true' };
  return execa(program, args, {
    cwd,
    stdin: 'ignore',
    all: true,
    extendEnv: false,
    env: { ...Object.fromEntries(own), PATH, ...quiet, ...env },
  });
}

/** Makes `folder` a git repository of the working tree, without anything that was built or installed. */
export async function cleanRepository(folder) {
  const { stdout } = await runIn(repository, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const path of stdout.split('\0').filter((each) => each && existsSync(join(repository, each))))
    cpSync(join(repository, path), join(folder, path), { verbatimSymlinks: true });
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  await runIn(folder, ['git', 'init', '-q']);
  await runIn(folder, ['git', 'add', '-A']);
  await runIn(folder, ['git', ...author, 'commit', '-qm', 'All']);
}
