import { join } from 'node:path';
import { execa, execaSync } from 'execa';
import { beforeAll, expect, test } from 'vitest';
import { repository } from './command.js';
import { cached } from './lab/cache.js';
import { describeWith } from './programs.js';

/** One released commit for each version of the stored formats. Today's build must carry on from every one of them. */
const RELEASES = [{ format: 1, commit: '2db1133ba09b3d409b656fa4ae6ffd1df168e1ce' }];

const BUILD_TIMEOUT_MS = 10 * 60_000;

/**
 * A `describeWith` for each release. Without that commit in the history, it skips for a user and fails in CI.
 * `body` gets the release, whose `launcher` is the path of its command once the tests start.
 */
export function describeReleases(needs, title, body) {
  for (const { format, commit } of RELEASES) {
    const fullTitle = `${title}, after the release of format ${format}`;
    if (!isInHistory(commit)) {
      test(fullTitle, (context) => {
        const reason = `needs the commit ${commit}: use a full git clone`;
        if (process.env.CI) throw new Error(reason);
        process.stderr.write(`skipped: ${fullTitle} (${reason})\n`);
        context.skip(reason);
      });
      continue;
    }
    describeWith(['npm', 'tar', 'flock', ...needs], fullTitle, () => {
      const release = { launcher: undefined };
      beforeAll(async () => void (release.launcher = await build(commit)), BUILD_TIMEOUT_MS);
      body(release);
    });
  }
}

/** Starts the released command for an infra of `testInfra`, as its `run` starts today's. */
export function startReleased(release, { folder, home }, line, env = {}) {
  return execa(process.execPath, [release.launcher, ...line.split(' ')], {
    cwd: folder,
    extendEnv: false,
    env: { PATH: process.env.PATH, HOME: home, LANG: 'C.UTF-8', ...env },
    stdin: 'ignore',
    reject: false,
    all: true,
  });
}

/** Runs the released command, which must succeed, and resolves to its JSON document. */
export async function runReleased(release, infra, line, env = {}) {
  const { exitCode, stdout, all } = await startReleased(release, infra, `${line} --json`, env);
  expect(exitCode, all).toBe(0);
  return JSON.parse(stdout);
}

function isInHistory(commit) {
  return !execaSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: repository, reject: false }).failed;
}

/** Builds the commit with the dependencies of its own lock file. */
async function build(commit) {
  const folder = await cached('release', [commit], async (cwd) => {
    await execa('git', ['archive', commit], { cwd: repository, encoding: 'buffer' }).pipe('tar', ['-x'], { cwd });
    const flags = ['--include=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
    await execa('npm', ['ci', ...flags], { cwd });
    await execa(process.execPath, ['scripts/build.js'], { cwd });
  });
  return join(folder, 'bin/provisioning.js');
}
