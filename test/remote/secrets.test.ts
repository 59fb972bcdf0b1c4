import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { filesBelow } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { writeSopsFile } from '../support/sops.js';
import { gate, logOf, note, oneServer, start } from './support.js';

/** Every secret here holds this, so that a part of one is found too. The random end keeps other tests' apart. */
const MARK = `Xq7${Math.random().toString(36).slice(2, 8)}`;
const secret = (name) => `${MARK}-it's "${name}" $x-${MARK}`;
const base64 = (text) => Buffer.from(text).toString('base64');

function expectNoSecret(texts) {
  const leaks = Object.entries(texts).filter(([, text]) => text.includes(MARK) || text.includes(base64(MARK)));
  expect(Object.fromEntries(leaks)).toEqual({});
}

async function withSecret(taskservs, server = {}) {
  const entries = Object.keys(taskservs).map((name) =>
    name === 'db' ? { name, vars: { password: '${{ secrets.db.password }}' } } : name,
  );
  const made = await oneServer(taskservs, { server: { taskservs: entries, ...server } });
  const file = join(made.infra.folder, 'secrets.sops.yaml');
  const key = await writeSopsFile(file, { db: { password: secret('old') } });
  const rotate = () => writeSopsFile(file, { db: { password: secret('new') } }, key);
  return { ...made, rotate, keyed: { env: { SOPS_AGE_KEY: key } } };
}

function commandLines() {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const read = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'latin1');
    } catch {
      return '';
    }
  };
  return Object.fromEntries(pids.map((pid) => [pid, read(pid)]));
}

/** Whether the modes let another user get from `root` to this file, and read it. */
function isOpenToOthers(root, path) {
  for (let folder = dirname(join(root, path)); folder !== root; folder = dirname(folder)) {
    if ((statSync(folder).mode & 0o011) === 0) return false;
  }
  return (statSync(join(root, path)).mode & 0o044) !== 0;
}

describeWith(['sshd'], 'a secret', () => {
  test('reaches the script, and no output, log, command line or file that others can read', async () => {
    const script = `printf %s "$VAR_PASSWORD" >got; cat conf; printf %s "$VAR_PASSWORD" | base64
printf 'user:%s' "$VAR_PASSWORD" | base64
set +x; head -c 7 got; ${note('half')}${gate()}tail -c +8 got; echo; exit 1`;
    const server = await withSecret(
      { db: { 'install.sh': script, 'conf.j2': 'password = {{ vars.password }}\n' } },
      { clean_created_clusters: false },
    );
    const { infra, keyed, sshd } = server;
    const run = start(infra, 'apply', keyed);
    await server.reached('half');
    await run.said('| password = ***');
    expectNoSecret(commandLines());
    server.open();
    const texts = { first: (await run.done).all };
    expect(logOf(infra, 'taskserv/db/a')).toMatch(/^password = \*\*\*\n.*\n.*\n\*\*\*\n$/);
    for (const command of ['apply --debug', 'plan --diff', 'apply --check', 'logs', 'logs --remote --json']) {
      texts[command] = (await infra.run(command, keyed)).all;
    }
    expect(texts['apply --debug']).toContain('+ printf %s ***');

    const kept = filesBelow(infra.folder);
    expect(kept['.provisioning/created/on-server/a/db/library/conf']).toBe('password = ***\n');
    expectNoSecret({ ...texts, ...kept, ...filesBelow(infra.home) });
    const remote = Object.entries(filesBelow(sshd.home));
    expect(remote.find(([path]) => path.endsWith('/got'))[1]).toBe(secret('old'));
    expectNoSecret(Object.fromEntries(remote.filter(([path]) => isOpenToOthers(sshd.home, path))));
    expectNoSecret(Object.fromEntries(remote.filter(([path]) => path.endsWith('/record'))));
  });

  test('stays masked after a rotation, with or without the key', async () => {
    const { infra, keyed, rotate } = await withSecret({
      db: {
        'install.sh': 'cat conf; cp conf "$HOME"',
        'uninstall.sh': 'cat "$HOME/conf"',
        'conf.j2': 'password = {{ vars.password }}\n',
      },
      app: 'cat "$HOME/conf"',
    });
    await infra.ok('apply', keyed);
    await rotate();
    const texts = {
      diff: (await infra.run('plan --diff', keyed)).all,
      db: (await infra.run('logs db --remote')).all,
      app: (await infra.run('logs app --remote')).all,
      uninstall: (await infra.run('taskserv uninstall db --all --yes --verbose', keyed)).all,
    };
    expectNoSecret({ ...texts, ...filesBelow(infra.folder) });
    for (const name of ['db', 'app', 'uninstall']) expect(texts[name]).toContain('password = ***');
  });

  test('stays masked when the script that replaces it prints the old one', async () => {
    const { infra, keyed, rotate } = await withSecret({
      db: { 'install.sh': 'diff "$HOME/conf" conf || cp conf "$HOME"', 'conf.j2': '{{ vars.password }}\n' },
    });
    await infra.ok('apply', keyed);
    await rotate();
    const texts = { apply: (await infra.ok('apply', keyed)).all, logs: (await infra.run('logs --remote')).all };
    expectNoSecret(texts);
    expect(texts.logs).toContain('< ***\n---\n> ***');
  });

  test('whose key is missing is one error, however many references it has', async () => {
    const { infra } = await withSecret({ db: 'true' });
    const reference = '${{ secrets.db.password }}';
    infra.edit(({ servers }) => (servers[0].taskservs = [{ name: 'db', vars: { one: reference, two: reference } }]));
    expect((await infra.json('apply')).errors.map(({ code }) => code)).toEqual(['secret_locked']);
  });

  test('is decrypted only for a step that needs it', async () => {
    const server = await withSecret({ db: note('db'), app: note('app') });
    for (const command of ['validate', 'apply --check', 'server create', 'taskserv install app']) {
      await server.infra.ok(command);
    }
    const { errors, exitCode } = await server.infra.json('apply');
    expect({ exitCode, errors }).toMatchObject({ exitCode: 2, errors: [{ code: 'secret_locked' }] });
    expect(server.ran()).toEqual(['app']);
  });

  test('may be a variable or an output marked secret, also in the install that it is passed to', async () => {
    const { infra, sshd } = await oneServer(
      {
        db: {
          'install.sh': `echo "$VAR_PASSWORD"; cat "$HOME/token"; echo "token=$(cat "$HOME/token")" >"$PROVISIONING_OUTPUT"`,
          'package.yaml': {
            vars: { password: { type: 'string', secret: true } },
            outputs: { token: { secret: true } },
          },
        },
        app: 'echo "$VAR_TOKEN"',
      },
      {
        env: { PASSWORD: secret('variable') },
        server: {
          taskservs: [
            { name: 'db', vars: { password: '${{ env.PASSWORD }}' } },
            { name: 'app', vars: { token: '${{ servers.a.taskservs.db.outputs.token }}' } },
          ],
        },
      },
    );
    writeFiles(sshd.home, { token: `${secret('output')}\n` });
    const texts = {};
    for (const command of [
      'apply --debug',
      'taskserv install app --force --verbose',
      'logs --remote',
      'output',
      'output --json',
    ]) {
      texts[command] = (await infra.run(command)).all;
    }
    expectNoSecret({ ...texts, ...filesBelow(infra.folder) });
    expect(logOf(infra, 'taskserv/app/a')).toBe('***\n');
  });

  test.each([
    ['overwritten', 'echo "token=$one"; echo "token=$two"'],
    ['after a malformed line', 'echo nonsense; echo "token=$one"'],
    ['in a block that is never closed', 'echo "token<<END"; echo "$one"'],
  ])('stays masked as an output that is %s', async (_, writes) => {
    const { infra, sshd } = await oneServer({
      db: {
        'install.sh': `. "$HOME/values"; { ${writes}; } | tee "$PROVISIONING_OUTPUT"`,
        'package.yaml': { outputs: { token: { secret: true } } },
      },
    });
    writeFiles(sshd.home, { values: `one=${MARK}-one two=${MARK}-two` });
    const texts = { apply: (await infra.run('apply --verbose')).all, logs: (await infra.run('logs --remote')).all };
    expectNoSecret(texts);
    expect(texts.logs).toContain('***');
  });
});
