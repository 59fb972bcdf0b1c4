import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, inject, test } from 'vitest';
import { parse } from 'yaml';
import { startSimulator } from '../providers/contract/world.js';
import { startGuests } from '../providers/simulators/guests.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { readIfThere } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { runIn } from './support.js';

const exampleFile = (name) => `${repository}examples/ci/${name}.yml`;
const example = (name) => parse(readFileSync(exampleFile(name), 'utf8'));

/** Each yields a job's shell steps, with the variables that its CI system would give them. */
const SYSTEMS = {
  'GitHub Actions': (job, { token, keyFile }) => {
    const secrets = { HCLOUD_TOKEN: token, SSH_KEY: readFileSync(keyFile, 'utf8').trim() };
    const fill = ([name, value]) => [name, value.replace(/\$\{\{ secrets\.(\w+) }}/, (_, key) => secrets[key] ?? '')];
    const steps = example('github-actions').jobs[job].steps.filter(({ run }) => run);
    return steps.map(({ run, env = {} }) => [run, Object.fromEntries(Object.entries(env).map(fill))]);
  },
  GitLab: (job, { token, keyFile }) => {
    const { default: defaults, [job]: own } = example('gitlab-ci');
    const variables = own.environment === 'production' ? { HCLOUD_TOKEN: token, PROVISIONING_SSH_KEY: keyFile } : {};
    return [...defaults.before_script, ...own.script].map((line) => [line, variables]);
  },
};

describeWith(['sshd'], 'the pipelines of examples/ci', () => {
  test.each(Object.keys(SYSTEMS))('%s checks without credentials, and applies with them', async (system) => {
    const sim = await startSimulator(HetznerSimulator);
    const sshd = await startGuests(sim);
    const login = { ssh: { user: sshd.user, port: sshd.port }, sudo: false, state_dir: join(sshd.home, 'state') };
    const server = { hostname: 'web', provider: 'hetzner', ...HetznerSimulator.sample, ...login, taskservs: ['app'] };
    const source = testFolder({
      'package.json': '{}',
      'settings.yaml': { name: 'shop', servers: [server] },
      'library/taskservs/app/default/install.sh': 'echo ran >>"$HOME/installed"',
    });
    cpSync(inject('tarball'), join(source, 'provisioning.tgz'));
    await runIn(source, ['npm', 'install', '--save-dev', '--package-lock-only', './provisioning.tgz']);

    const credentials = { token: 'token-that-must-not-show', keyFile: sshd.keyFile };
    async function runJob(job) {
      const checkout = testFolder();
      cpSync(source, checkout, { recursive: true });
      let log = '';
      for (const [script, variables] of SYSTEMS[system](job, credentials)) {
        const runner = { CI: 'true', HCLOUD_ENDPOINT: `${sim.url}/v1`, HCLOUD_TOKEN: '', SSH_AUTH_SOCK: '' };
        const home = script.startsWith('npm ') ? {} : { HOME: checkout };
        log += (await runIn(checkout, ['bash', '-ec', script], { ...runner, ...home, ...variables })).all;
      }
      return log;
    }

    expect(await runJob('check')).toMatch(/taskserv\/app\/web +planned/);
    expect(sim.requests).toEqual([]);
    const log = await runJob('apply');
    expect(log).toMatch(/server\/web +create[^]*taskserv\/app\/web +installed/);
    expect(log).not.toMatch(/token-that|PRIVATE KEY/);
    expect(readIfThere(join(sshd.home, 'installed'))).toBe('ran\n');
  });
});

describeWith(['actionlint'], 'the workflows for GitHub Actions', () => {
  test.each(['examples/ci/github-actions.yml', '.github/workflows/release.yml'])(
    '%s passes actionlint',
    async (path) => {
      const { all, exitCode } = await execa('actionlint', [repository + path], { all: true, reject: false });
      expect([all, exitCode]).toEqual(['', 0]);
    },
  );
});
