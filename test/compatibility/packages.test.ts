import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeReleases, runReleased, startReleased } from '../support/released.js';
import { writeSopsFile } from '../support/sops.js';

const PASSWORD = 'the-first-password';
const TOKEN = 'a-token-from-the-server';

/** Every script notes in ~/trace that it ran. `db` also leaves a process running, as a service would. */
const SHOP = {
  'settings.yaml': {
    name: 'shop',
    servers: [
      { hostname: 'a', taskservs: [{ name: 'db', vars: { password: '${{ secrets.password }}' } }], clusters: ['site'] },
      {
        hostname: 'b',
        taskservs: [{ name: 'client', vars: { url: '${{ servers.a.taskservs.db.outputs.url }}' } }],
        clusters: ['site'],
      },
    ],
    clusters: { site: { vars: { title: 'First', version: '1.10' } } },
  },
  'library/taskservs/db/package.yaml': {
    version: '1.0.0',
    vars: { password: { type: 'string', secret: true }, port: { type: 'integer', default: 5432 } },
    outputs: { url: {}, token: { secret: true } },
    health: [{ command: 'kill -0 "$(cat ~/pid)"', timeout: '1s' }],
  },
  'library/taskservs/db/default/db.conf.j2': 'password={{ vars.password | quote }}\nport={{ vars.port }}\n',
  'library/taskservs/db/default/install.sh': `echo db >>~/trace
cp db.conf ~/db.conf
cat db.conf
setsid sleep 600 >/dev/null 2>&1 &
echo $! >~/pid
printf '%s\\n' "url=db://a:$VAR_PORT" "token=$(echo ${btoa(TOKEN)} | base64 -d)" >>"$PROVISIONING_OUTPUT"`,
  'library/taskservs/client/default/install.sh': 'echo "client of $VAR_URL" >>~/trace',
  'library/taskservs/client/default/uninstall.sh': 'echo "no client of $VAR_URL" >>~/trace',
  'library/clusters/site/default/page.j2':
    '{{ vars.title }} {{ vars.version }}{% for member in cluster.members %} {{ member.hostname }}{% endfor %}\n',
  'library/clusters/site/default/install.sh': 'cat page >>~/trace',
  'clusters/site/b/default/install.sh': 'echo "own half" >>~/trace',
};

describeReleases(['setsid'], 'packages on local servers', (release) => {
  async function releasedShop() {
    const env = {};
    const infra = testInfra(SHOP, { env });
    const setPassword = async (password) => {
      env.SOPS_AGE_KEY = await writeSopsFile(join(infra.folder, 'secrets.sops.yaml'), { password }, env.SOPS_AGE_KEY);
    };
    await setPassword(PASSWORD);
    for (const line of ['server create', 'cluster install --mode library-server', 'apply'])
      await runReleased(release, infra, line, env);
    return { ...infra, setPassword, trace: (hostname) => linesOf(infra.on(hostname, 'trace')) };
  }

  test("that include the tool's helpers plan no change, and can be rolled back to", async () => {
    const include = { one: ['shared/debian.sh'], all: ['shared'] };
    const script = (word) =>
      `. ./shared/debian.sh\necho ${word} | put_file - "$HOME/$PROVISIONING_NAME" 644 "$(id -u):$(id -g)"`;
    const infra = testInfra({
      'settings.yaml': { name: 'helpers', servers: [{ hostname: 'a', taskservs: ['one', 'all'] }] },
    });
    for (const name of ['one', 'all']) {
      infra.write({
        [`library/taskservs/${name}/package.yaml`]: { include: include[name] },
        [`library/taskservs/${name}/default/install.sh`]: script('old'),
      });
    }
    await runReleased(release, infra, 'apply');
    await infra.ok('plan --verify --exit-code');

    infra.write({ 'library/taskservs/one/default/install.sh': script('new') });
    expect((await infra.apply()).changed).toEqual(['taskserv/one/a']);
    await infra.ok('taskserv rollback one');
    expect(infra.readOn('a', 'one')).toBe('old\n');
  });

  test('plan no change and run no script, and their outputs, logs and checks still work', async () => {
    const infra = await releasedShop();
    const state = () => ({ a: infra.trace('a'), b: infra.trace('b'), pid: infra.readOn('a', 'pid') });
    const before = state();
    expect(before.b).toEqual(expect.arrayContaining(['own half', 'client of db://a:5432']));

    await infra.ok('plan --exit-code');
    expect((await infra.apply('--prune')).changed).toEqual([]);
    expect(state()).toEqual(before);
    expect(readFileSync(`/proc/${Number(before.pid)}/cmdline`, 'utf8')).toContain('sleep');

    const withoutKey = { env: { SOPS_AGE_KEY: '' } };
    const outputs = 'output servers.a.taskservs.db.outputs';
    expect((await infra.ok(`${outputs}.url`, withoutKey)).value).toBe('db://a:5432');
    expect((await infra.json(`${outputs}.token`, withoutKey)).errors).toMatchObject([{ code: 'secret_output' }]);
    expect((await infra.ok(`${outputs}.token --show-secrets`)).value).toBe(TOKEN);
    for (const line of ['logs db', 'logs db --remote'])
      expect((await infra.run(line, withoutKey)).stdout).toBe('password=***\nport=5432');
    await infra.ok('cluster status');
  });

  test('take a change, in the mode of their record, and can be removed without the library', async () => {
    const infra = await releasedShop();
    const seen = infra.trace('b').length;

    await infra.setPassword('the-second-password');
    infra.edit((settings) => (settings.clusters.site.vars.title = 'Second'));
    const { all, step } = await infra.ok('plan --diff');
    expect(step['cluster/site/b'].diff).toContain('-First 1.10 a b\n+Second 1.10 a b');
    expect(all).not.toContain(PASSWORD);
    expect((await infra.apply()).changed.sort()).toEqual(['cluster/site/a', 'cluster/site/b', 'taskserv/db/a']);
    expect(infra.readOn('a', 'db.conf')).toContain('password=the-second-password');

    rmSync(join(infra.folder, 'library/taskservs/client'), { recursive: true });
    infra.edit((settings) => delete settings.servers[1].taskservs);
    await infra.apply('--prune');
    expect(infra.trace('b').slice(seen)).toEqual(['Second 1.10 a b', 'own half', 'no client of db://a:5432']);

    await infra.ok('destroy --yes');
    expect([infra.readOn('a', 'trace'), infra.readOn('b', 'trace')]).toEqual([undefined, undefined]);
  });
});

describeReleases(['sshd'], 'static servers', (release) => {
  test('keep their records and host keys, and a failed install is finished', async () => {
    const sshd = await testSshd();
    const files = {
      'settings.yaml': {
        name: 'shop',
        servers: [{ hostname: 'a', ...staticOn(sshd), taskservs: ['base', 'app'] }],
      },
      'library/taskservs/base/default/install.sh': 'echo base >>~/trace',
      'library/taskservs/base/default/uninstall.sh': 'echo no base >>~/trace',
      'library/taskservs/app/package.yaml': { after: ['base'] },
      'library/taskservs/app/default/install.sh':
        'if [ ! -e ~/tried ]; then touch ~/tried; exit 1; fi; echo app >>~/trace',
    };
    const infra = testInfra(files);
    const trace = () => linesOf(join(sshd.home, 'trace'));
    expect((await startReleased(release, infra, 'apply')).exitCode).toBe(1);

    // Before today's build has ever connected, so that only the key which the release stored can give this away.
    const impostor = await testSshd();
    const knownHosts = infra.read('known_hosts');
    const elsewhere = testInfra({
      ...files,
      'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', ...staticOn(impostor), taskservs: ['base'] }] },
      known_hosts: knownHosts.replaceAll(`:${sshd.port} `, `:${impostor.port} `),
    });
    expect(await elsewhere.run('apply')).toMatchObject({ exitCode: 1, all: expect.stringMatching(/host key/i) });

    expect((await infra.apply()).changed).toEqual(['taskserv/app/a']);
    await testInfra(files).ok('plan --exit-code');
    await infra.ok('taskserv uninstall app base --yes');
    expect(trace()).toEqual(['base', 'app', 'no base']);
  });
});
