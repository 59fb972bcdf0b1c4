// Follows docs/getting-started/first-app.md with the app of examples/shop, which logs in to PostgreSQL for each request.
import { expect, test } from 'vitest';
import { blocksOf } from '../docs/pages.js';
import { until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { GUIDE, shopIn, shopNeeds, STAGING } from '../support/lab/shop.js';
import { describeWith } from '../support/programs.js';

const OUTPUTS = 'servers.main-db-1.taskservs.postgres.outputs';

describeWith(shopNeeds, 'the first app', () => {
  const infra = rehearsal({}, { debian: 13 });
  const shop = shopIn(infra);
  const { load, frontPage } = shop;
  let printed = '';

  /** Runs the guide's block of commands that has these words. */
  async function follow(words) {
    const block = blocksOf(GUIDE, 'sh').find((each) => each.includes(words));
    for (const line of block.trim().replaceAll('registry.example.com', shop.registry.host).split('\n')) {
      const args = line.split(' ').slice(1);
      printed += (await infra.succeed(/replace|prune/.test(line) ? [...args, '--yes'] : args)).all;
    }
  }

  const output = async (path) => (await infra.start(['output', path, '--show-secrets'])).stdout;
  const query = async (url, sql) =>
    (await infra.attempt('main-db-1', `psql -qAtw -c "${sql}" "$(cat)"`, { input: url })).all;

  let firstUrl;
  test('goes from init to a shop with HTTPS and a database', async () => {
    await shop.initStaging();
    await follow('public_ip');
    expect(await shop.knot.lookUp(STAGING)).toEqual([await output('servers.main-web-1.public_ip')]);
    await until('the shop', async () => (await frontPage()).includes('Coffee'));
    firstUrl = await output(`${OUTPUTS}.url`);
    expect(firstUrl).toMatch(/^postgres:\/\/app_v1:[0-9a-f]{48}@[\d.]+:5432\/app$/);
  });

  test('a second web server comes with a balancer, and the name moves there with no request lost', async () => {
    await load(() => follow('topology scale'));
    expect(await shop.knot.lookUp(STAGING)).toEqual([await output('load_balancers.main-front.address')]);
  });

  test('a release with a migration, and its rollback, lose no request', async () => {
    shop.addMigration();
    await shop.buildAndPush(2);
    await load(async () => {
      await follow('shop:2');
      expect(await frontPage()).toContain('Coffee 300');
      await follow('cluster rollback');
      expect(await frontPage()).toContain('Coffee<');
    });
    expect(await query(firstUrl, 'SELECT count(*) FROM migrations')).toBe('2');
  });

  test('behind the balancer, a server is replaced and one is removed with no request lost', async () => {
    await load(async () => {
      await follow('server replace main-web-1');
      await follow('--prune');
    });
    expect(await shop.knot.lookUp(STAGING)).toEqual([await output('servers.main-web-1.public_ip')]);
    expect(shop.authority.orders()).toBe(1);
  });

  let secondUrl;
  test('a rotation loses no request, and ends the old password', async () => {
    await load(() => follow('password_rotation'));
    secondUrl = await output(`${OUTPUTS}.url`);
    expect(await query(firstUrl, 'SELECT 1')).toContain('password authentication failed');
    expect(await query(secondUrl, 'SELECT session_user, user')).toBe('app_v2|app');

    const passwords = [firstUrl, secondUrl].map((url) => new URL(url).password);
    const patterns = { input: passwords.join('\n'), reject: false };
    expect(printed).not.toMatch(new RegExp(passwords.join('|')));
    expect((await infra.lab.run('grep', ['-rlFf', '-', infra.folder], patterns)).stdout).toBe('');
  });

  test('a rollback to the revoked password fails, and gets no traffic', async () => {
    await load(async () => {
      expect((await infra.fail(['cluster', 'rollback', 'main-app'])).all).toContain('authentication failed');
    });
  });

  test('a new database server has the data and the password', async () => {
    const orders = await query(secondUrl, 'SELECT count(*) FROM orders');
    expect(Number(orders)).toBeGreaterThan(10);
    await follow('server replace main-db-1');
    const url = await output(`${OUTPUTS}.url`);
    expect(new URL(url).password).toBe(new URL(secondUrl).password);
    expect(await query(url, 'SELECT count(*) FROM orders')).toBe(orders);
    expect(await frontPage()).toContain('Coffee');
    await infra.succeed(['plan', '--exit-code']);
    await infra.expectCleanDestroy();
    expect(await shop.knot.dump()).toEqual(['example.com. 300 NS ns.invalid.']);
  });
});
