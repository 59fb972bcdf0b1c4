import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { describe, expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const APP = 'library/taskservs/app';
const UNSET = '${{ env.UNSET }}';

function withApp(files, vars = {}, hostnames = ['a']) {
  const own = Object.entries(files).map(([path, text]) => [`${APP}/default/${path}`, text]);
  const servers = hostnames.map((hostname) => ({ hostname, taskservs: [{ name: 'app', vars }] }));
  return testInfra({ 'settings.yaml': { name: 'shop', servers }, ...Object.fromEntries(own) });
}

describeWith(['bash', 'dash'], 'shell syntax', () => {
  const real = (name) => execaSync('sh', ['-c', `command -v ${name}`]).stdout;
  /** Options under which `sh` is dash, and `bash` is this script, or missing. */
  function withShells(infra, bash) {
    const bin = join(infra.home, 'bin');
    mkdirSync(bin);
    symlinkSync(real('dash'), join(bin, 'sh'));
    if (bash) writeFileSync(join(bin, 'bash'), `#!/bin/sh\n${bash}`, { mode: 0o755 });
    return { env: { PATH: bin } };
  }

  test('an error is found with its file and line, also after rendering, and nothing runs', async () => {
    const infra = withApp(
      {
        'install.sh': 'touch "$HOME/ran" ran\n. ./lib/more.sh\nfi\n',
        'lib/more.sh': 'true\n;; oops\n',
        'uninstall.sh.j2': '#!/bin/bash\n{% if true -%}\necho {{ vars.later }}\n{% endif -%}\ndone\n',
      },
      { later: UNSET },
    );
    for (const command of ['validate', 'apply --check']) {
      const { exitCode, errors } = await infra.json(command);
      expect([exitCode, ...errors.map(({ code, file, line }) => `${code} ${file}:${line}`)]).toEqual([
        2,
        ...['install.sh:3', 'lib/more.sh:2', 'uninstall.sh.j2:5'].map(
          (place) => `script_syntax ${infra.folder}/${APP}/default/${place}`,
        ),
      ]);
    }
    expect([infra.folder, infra.home].filter((folder) => existsSync(join(folder, 'ran')))).toEqual([]);
  });

  test('what is valid on a server passes, and what may be is only a warning', async () => {
    const infra = withApp(
      {
        'install.sh':
          '#!/usr/bin/env bash\nshopt -s extglob\ncase a in @(a|b)) . ./arrays.sh ;; esac\nexit 0\n((( payload',
        'arrays.sh': 'list=(a b)\n',
        'later.sh.j2': 'echo {{ vars.later }}\n',
        'tool.sh': '#!/usr/bin/python3\nprint("(")\n',
        'uninstall.sh': '#!/bin/sh\nlist=(a b)\n',
        'files/pattern.sh': 'echo <NAME>\n',
      },
      { later: UNSET },
    );
    const { warnings } = await infra.ok('validate', withShells(infra, `exec ${real('bash')} "$@"`));
    expect(warnings).toEqual([
      expect.stringMatching(/files\/pattern\.sh:1: .*only if it is run/),
      expect.stringMatching(/uninstall\.sh:2: .*Only bash accepts this/),
    ]);
  });

  test.each([
    ['no bash', undefined],
    ['an old bash', `echo 'GNU bash, version 3.2.57'; echo 'bash: line 2: syntax error' >&2; exit 2`],
  ])('with %s, a bash script is not refused', async (_, bash) => {
    const infra = withApp({ 'install.sh': '#!/bin/bash\ntrue |& cat\n' });
    await infra.ok('validate', withShells(infra, bash));
  });

  test('a fleet costs one check for each script, and a plan none', async () => {
    const hostnames = Array.from({ length: 30 }, (_, index) => `web-${index}`);
    const infra = withApp(
      { 'install.sh.j2': '#!/bin/bash\necho {{ server.hostname }}\n', 'more.sh': 'true' },
      {},
      hostnames,
    );
    const calls = join(infra.home, 'calls');
    const options = withShells(infra, `echo >>${calls}`);
    await infra.ok('validate', options);
    await infra.ok('plan', options);
    expect(readFileSync(calls, 'utf8')).toBe('\n\n');
  });
});

describe('warn and fail in a template', () => {
  const files = {
    'install.sh': 'true',
    'mistakes.j2': '{{ warn("few") if vars.size < 3 }}{{ fail("size is " ~ vars.size) if vars.size < 2 }}',
  };
  const withSize = (size) => {
    const infra = withApp(files, { size }, ['a', 'b']);
    infra.write({ [`${APP}/package.yaml`]: { vars: { size: { type: 'integer' } } } });
    return infra;
  };

  test('a warning comes once, and stops nothing', async () => {
    expect((await withSize(2).ok('validate')).warnings).toEqual(['app: few']);
  });

  test('an unknown value raises nothing until it is known', async () => {
    const infra = withSize('${{ env.SIZE }}');
    expect((await infra.ok('validate')).warnings).toBeUndefined();
    const { exitCode, errors } = await infra.json('apply', { env: { SIZE: '0' } });
    expect([exitCode, errors[0].message]).toEqual([2, 'app: size is 0']);
  });
});

describe('the built-in packages', () => {
  const validate = (...servers) => {
    const named = servers.map((server, index) => ({ hostname: `s${index}`, provider: 'container', ...server }));
    return testInfra({ 'settings.yaml': { name: 'shop', servers: named } }).json('validate');
  };
  const taskserv = (name, vars) => ({ taskservs: [{ name, vars }] });
  const web = (role, vars) => ({ clusters: [{ name: 'web', role, vars }] });
  const proxies = { site: { port: 443, servers: ['a:80'], tls: true } };
  const roles = { shop: { password: UNSET } };

  test('warn of what may be meant', async () => {
    const { exitCode, warnings, all } = await validate(
      web('backend'),
      taskserv('postgres', { roles, databases: { shop: { owner: 'shpo' } } }),
      taskserv('haproxy', { certificate: 'certs/Zq8.pem' }),
      { ssh_keys: ['~/.ssh/Zq8.pub'] },
    );
    expect([exitCode, ...warnings]).toEqual([
      0,
      expect.stringContaining('web: no member has the role balancer'),
      expect.stringContaining('the owner shpo of the database shop is not in `roles`'),
      expect.stringContaining('haproxy: `certificate` is not PEM'),
      expect.stringContaining('entry 1 of ssh_keys is not an SSH public key'),
    ]);
    expect(all).not.toContain('Zq8');
  });

  test('refuse a path in place of a key or a certificate, and do not print it', async () => {
    const { errors, all } = await validate(
      web('backend'),
      web('balancer', { certificate: 'certs/Zq8.pem' }),
      taskserv('haproxy', { proxies, certificate: 'certs/Zq8.pem' }),
      taskserv('users', { users: { ada: { keys: ['ssh-ed25519 AAAAC3', '~/.ssh/Zq8.pub'] } } }),
    );
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringContaining('web: `certificate` is not PEM'),
      expect.stringContaining('haproxy: `certificate` is not PEM'),
      expect.stringContaining('users: key 2 of ada is not an SSH public key'),
    ]);
    expect(all).not.toContain('Zq8');
  });

  test("refuse what clashes with PostgreSQL's generated login", async () => {
    const generated = { database: 'shop' };
    const { errors } = await validate(
      taskserv('postgres', { generated, databases: { shop: { owner: 'postgres' } } }),
      taskserv('postgres', { generated, roles: { shop_v2: { password: 'long-enough' } } }),
      taskserv('postgres', { generated, roles: { shop_viewer: { password: 'long-enough' } } }),
    );
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringContaining('its owner must be shop and not postgres'),
      expect.stringContaining('the role shop_v2 has a name that `generated` uses'),
    ]);
    const alone = await validate(taskserv('postgres', { generated: { rotation: 2 } }));
    expect(alone.errors[0].message).toContain('database');
  });

  test('refuse what Docker and Compose cannot work with', async () => {
    const messages = async (...servers) => (await validate(...servers)).errors.map(({ message }) => message);
    const kubernetes = { taskservs: ['docker'], clusters: ['kubernetes'] };
    expect(await messages(kubernetes, { taskservs: ['redis', { name: 'cache', package: 'redis' }] })).toEqual(
      expect.arrayContaining([
        'kubernetes conflicts with docker, which provides forward-filter',
        'redis conflicts with cache, which is the package redis',
      ]),
    );
    expect(
      await messages(
        taskserv('docker', { address_range: '10.9.1.0/16' }),
        taskserv('docker', { address_range: '172.16.0.0/16', settings: { 'data-root': '/srv' } }),
        taskserv('compose', { project: 'settings.yaml', env: { DOCKER_HOST: 'x', DOCKER_TAG: 'y' } }),
      ),
    ).toEqual([
      expect.stringContaining('no /16 begins at 10.9.1.0'),
      expect.stringContaining('`settings` cannot have data-root'),
      expect.stringContaining('`env` cannot have DOCKER_HOST'),
    ]);
    const at = (address) => ({ provider: 'static', network_public_ip: 'a.example', network_private_ip: address });
    expect(await messages({ ...at('172.18.0.4'), taskservs: ['docker'] }, at('172.17.3.4'))).toEqual([
      expect.stringContaining("Docker's range 172.17.0.0/16 holds 172.17.3.4, the address of s1"),
    ]);
  });

  test('say nothing of values that are right, or not known', async () => {
    const { exitCode, warnings, all } = await validate(
      web('backend'),
      web('balancer', { certificate: UNSET }),
      taskserv('haproxy', { proxies, certificate: '-----BEGIN CERTIFICATE-----' }),
      taskserv('users', { users: { ada: { keys: [UNSET] }, bob: {} } }),
      taskserv('postgres', { roles, databases: { a: { owner: 'shop' }, b: { owner: 'postgres' } } }),
      taskserv('postgres', { roles: UNSET, databases: { a: { owner: 'shop' } } }),
      taskserv('postgres', { databases: { a: { owner: UNSET } } }),
      { ssh_keys: [UNSET, 'ssh-ed25519 AAAAC3 ada'] },
    );
    expect([exitCode, warnings], all).toEqual([0, undefined]);
  });
});
