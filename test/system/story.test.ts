// A shop's life, from nothing to disaster and back, with settings and commands alone.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { blocksOf } from '../docs/pages.js';
import { writeFiles } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { s3Needs, startS3 } from '../support/lab/s3.js';
import { GUIDE, shopIn, shopNeeds } from '../support/lab/shop.js';
import { describeWith } from '../support/programs.js';
import { makeKey } from '../support/sshd.js';

const NAME = 'shop-production';
const DOMAIN = 'shop.example.com';
const WEB_SERVERS = ['main-web-1', 'main-web-2'];

describeWith([...shopNeeds, ...s3Needs, 'git', 'age-keygen', 'on-demand'], 'the story of a shop', () => {
  const infra = rehearsal({}, { debian: 13 });
  const shop = shopIn(infra);
  let s3;
  let checkout = '.';
  let env = {};

  beforeAll(async () => void (s3 = await startS3(infra.lab)));
  afterAll(() => s3?.stop());

  const run = (environment, line, exitCode = 0) =>
    infra.lab.report(line.split(' '), { cwd: `${infra.folder}/${checkout}/${environment}`, env, exitCode });
  const production = (line, exitCode) => run('production', line, exitCode);
  const load = (change) => shop.load(change, DOMAIN);
  const sh = async (hostname, command) => (await infra.lab.exec(NAME, hostname, command)).stdout;
  const countOrders = async () =>
    Number(await sh('main-db-1', 'su postgres -c "psql -qAt app -c \'SELECT count(*) FROM orders\'"'));
  const shows = (text, domain) => until(text, async () => (await shop.frontPage(domain)).includes(text));

  async function release(environment, image, exitCode) {
    await run(environment, `set topologies.main.variables.image ${image}`);
    return run(environment, 'apply', exitCode);
  }

  test('staging and production come up, with names, a balancer, HTTPS and backups', async () => {
    await shop.initStaging('staging');
    await run('staging', 'apply');
    await shows('Coffee');

    const settings = parse(blocksOf(GUIDE, 'text')[0]);
    settings.topologies.main.variables.image = `${shop.registry.host}/shop:1`;
    settings.dns = { 'example.com': { records: [{ name: DOMAIN, ttl: 2 }] } };
    settings.backups = { ...s3.settings, password: '${{ secrets.backup.password }}', schedule: 'hourly' };
    writeFiles(infra.folder, { 'production/settings.yaml': settings });
    await production('secrets generate backup.password');
    await production('apply');
    await shows('Coffee', DOMAIN);
    await production('backup run');
    const balancer = await infra.start(['output', 'load_balancers.main-front.address', '--infra', 'production']);
    expect(await shop.knot.lookUp(DOMAIN)).toEqual([balancer.stdout]);
  });

  let goodImage;
  test('a release with a migration goes to staging, and then to production', async () => {
    shop.addMigration();
    goodImage = await shop.buildAndPush(2);
    await load(async () => {
      await release('staging', goodImage);
      expect(await shop.frontPage()).toContain('Coffee 300');
      expect(await shop.frontPage(DOMAIN)).toContain('Coffee<');
      await release('production', goodImage);
    });
    expect(await shop.frontPage(DOMAIN)).toContain('Coffee 300');
    await run('staging', 'destroy --yes --delete-volumes');
  });

  test('a broken release shows its error, and gets no traffic', async () => {
    const web = readFileSync(`${infra.folder}/app/web.py`, 'utf8');
    writeFiles(infra.folder, { 'app/web.py': `import no_such_module\n${web}` });
    const image = await shop.buildAndPush(3);
    await load(async () => {
      expect((await release('production', image, 1)).all).toContain('no_such_module');
      await release('production', goodImage);
    });
    await production('status --exit-code');
  });

  test('a hand edit is found and repaired', async () => {
    await sh('main-web-2', 'nft insert rule inet provisioning input tcp dport 8002 accept');
    await load(async () => {
      expect((await production('status --exit-code', 3)).all).toContain('taskserv/firewall/main-web-2');
      await production('apply');
    });
    expect(await sh('main-web-2', 'nft list chain inet provisioning input')).not.toContain('8002');
    await production('status --exit-code');
  });

  test('the web servers are upgraded and rebooted in turn', async () => {
    const boots = () => Promise.all(WEB_SERVERS.map((hostname) => sh(hostname, 'cut -d" " -f22 /proc/1/stat')));
    const before = await boots();
    for (const hostname of WEB_SERVERS) await sh(hostname, 'touch /run/reboot-required');
    await load(() => production('server upgrade'));
    expect((await boots()).map((boot, index) => boot !== before[index])).toEqual([true, true]);
  });

  test("a colleague's fresh clone finds it all, and nothing to change", async () => {
    const [sshKey, ageKey] = ['ssh', 'age'].map((name) => `${infra.folder}/colleague.${name}`);
    const team = [infra.lab.publicKey, await makeKey(sshKey)];
    const settings = parse(readFileSync(`${infra.folder}/production/settings.yaml`, 'utf8'));
    settings.defaults_servers = {
      ssh_keys: team,
      taskservs: [{ name: 'users', vars: { users: { root: { keys: team } } } }],
    };
    writeFiles(infra.folder, { 'production/settings.yaml': settings });
    await infra.lab.run('age-keygen', ['-o', ageKey]);
    await production(`secrets recipients add ${(await infra.lab.run('age-keygen', ['-y', ageKey])).stdout}`);
    await load(() => production('apply'));

    const commit = 'git -c user.name=test -c user.email=test@example.com commit -qm Shop';
    await infra.lab.run('sh', ['-ec', `git init -q; git add staging production; ${commit}; git clone -q . clone`], {
      cwd: infra.folder,
    });
    checkout = 'clone';
    env = { PROVISIONING_SSH_KEY: sshKey, SOPS_AGE_KEY_FILE: ageKey, XDG_CONFIG_HOME: `${infra.folder}/colleague` };
    await production('plan --exit-code');
    await production('status');
  });

  test('every server and volume is lost, and two commands bring the shop back', async () => {
    await production('backup run');
    const orders = await countOrders();
    expect(orders).toBeGreaterThan(10);
    await infra.lab.run('sh', ['-ec', 'podman rm --force --time 0 --all; podman volume rm --all']);
    expect(await shop.frontPage(DOMAIN)).toBe('');

    // Not compared with its plan, which changes the name's record: here the new balancer happens to get the old address.
    const { exitCode, all } = await infra.start(['apply', '--infra', `${checkout}/production`], env);
    expect(exitCode, all).toBe(0);
    expect((await production('status', 1)).all).toContain('backup restore');
    await production('backup restore --yes');
    await shows('Coffee 300', DOMAIN);
    expect(await countOrders()).toBe(orders);

    // The first operator still gets in, although the colleague has made these servers.
    [checkout, env] = ['.', {}];
    await production('status --exit-code');
  });
});
