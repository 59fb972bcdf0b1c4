import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { expectConverged, full, settings } from './converged.js';
import { simulate, TIMEOUT_MS } from './world.js';

/** What a cloud does when its API or the way to it fails. */
export function faultContract(Simulator) {
  const { type, other } = Simulator;

  test.each([
    ['is throttled', (sim) => sim.throttled],
    ['meets a server error', (sim) => sim.outage],
    ['loses its reply', () => 'lose'],
  ])('gets through when every request %s once', async (_, fault) => {
    const world = await simulate(Simulator);
    const seen = new Set();
    world.sim.intercept = ({ method, path, query, raw }) => {
      const key = `${method} ${path}?${query} ${raw}`;
      return seen.has(key) ? undefined : (seen.add(key), fault(world.sim));
    };
    await world.apply([full(world)], { settings });
    expect(world.sim.requests.filter(({ isCreate, status }) => isCreate && status < 300)).toHaveLength(1);
    await expectConverged(world, [full(world)]);
  });

  test.runIf(type !== 'aws')('waits as long as Retry-After says', async () => {
    const { sim, open } = await simulate(Simulator);
    sim.intercept = () => sim.requests.length === 1 && { ...sim.throttled, headers: { 'retry-after': '45' } };
    await open();
    expect(sim.requests[1].at - sim.requests[0].at).toBeGreaterThanOrEqual(45_000);
  });

  test('backs off, and gives up on an outage that lasts', async () => {
    const { sim, open } = await simulate(Simulator);
    sim.intercept = () => sim.outage;
    await expect(open()).rejects.toMatchObject({ code: 'provider_unavailable', transient: true });
    const gaps = sim.requests.slice(1).map(({ at }, index) => at - sim.requests[index].at);
    expect(gaps).toHaveLength(6);
    expect(gaps).toEqual(gaps.toSorted((a, b) => a - b));
  });

  test.each([
    ['is refused', (sim) => sim.denied],
    ['meets a server error', (sim) => sim.outage],
    ['gets no reply', () => 'lose'],
    ['gets a reply that cannot be read', () => ({ status: 200, body: '<' })],
  ])('names the call that %s', async (_, fault) => {
    const { sim, open } = await simulate(Simulator);
    sim.intercept = () => fault(sim);
    const call = {
      aws: 'DescribeInstances at AWS',
      cloudscale: 'GET /servers at cloudscale.ch',
      hetzner: 'GET /servers at Hetzner',
      upcloud: 'GET /server at UpCloud',
    }[type];
    await expect(open()).rejects.toThrow(new RegExp(`^${call} (failed|got)`));
  });

  test('names the one call of a creation that is refused', async () => {
    const { sim, spec, apply } = await simulate(Simulator);
    sim.intercept = ({ isCreate }) => isCreate && sim.denied;
    const call = type === 'aws' ? /^RunInstances at AWS failed/ : /^POST \/servers? at \S+ failed/;
    await expect(apply([spec('web')], { settings })).rejects.toThrow(call);
  });

  test('reports a failed action, and the next run gets the server', async () => {
    const world = await simulate(Simulator);
    world.sim.failsNextCreate = true;
    // At UpCloud a failed server is waited for, since it recovers by itself.
    const code = type === 'upcloud' ? 'not_ready' : 'action_failed';
    await expect(world.apply([full(world)], { settings })).rejects.toMatchObject({ code });
    expect((await world.open()).machine('db')?.state ?? 'pending').toBe('pending');
    await world.apply([full(world)], { settings });
    await expectConverged(world, [full(world)]);
  });

  test('a quota error halfway leaves the others whole', async () => {
    const world = await simulate(Simulator);
    const specs = ['a', 'b', 'c', 'd'].map((hostname) => world.spec(hostname));
    world.sim.quota = 2;
    await expect(world.apply(specs, { settings })).rejects.toMatchObject({ code: 'quota_exceeded' });
    expect(world.sim.requests.filter(({ isCreate }) => isCreate)).toHaveLength(4);
    expect((await world.open()).all().map(({ state }) => state)).toEqual(['running', 'running']);
    world.sim.quota = Infinity;
    await world.apply(specs, { settings });
    await expectConverged(world, specs);
  });

  test.each([
    ['a fixed address', {}],
    ['any address', { network_private_ip: undefined }],
  ])('two runs that create the same server with %s end with one', async (_, more) => {
    const world = await simulate(Simulator);
    const spec = full(world, more);
    // Neither call is answered before both runs have looked and found nothing.
    let release;
    const bothAsked = new Promise((resolve) => (release = resolve));
    const askers = new Set();
    world.sim.intercept = async ({ isCreate, token }) => {
      if (!isCreate || askers.size === 2) return;
      if (askers.add(token).size === 2) release();
      await world.clock.outside(bothAsked);
    };
    const accounts = await Promise.all([world.apply([spec], { settings }), world.apply([spec], { settings })]);
    expect(askers.size).toBe(2);
    expect(accounts[0].machine('db').id).toBe(accounts[1].machine('db').id);
    await expectConverged(world, [spec]);
  });

  test.each(type === 'aws' ? [4, 10] : [2, 5, 9, 14])(
    'a second run that starts %i requests late joins in',
    async (lead) => {
      const world = await simulate(Simulator);
      const specs = [full(world), world.spec('web')];
      let second;
      world.sim.intercept = () => {
        if (world.sim.requests.length === lead) second = Promise.allSettled([world.apply(specs, { settings })]);
      };
      await world.apply(specs, { settings });
      expect((await second)[0].reason).toBeUndefined();
      await expectConverged(world, specs);
    },
  );

  test.runIf(type !== 'cloudscale')('reads every page', async () => {
    const world = await simulate(Simulator);
    world.sim.pageSize = 5;
    const count = type === 'upcloud' ? 205 : 12;
    const labels = { 'provisioning-infra': 'shop', 'provisioning-account': type };
    for (let index = 0; index < count; index++)
      await world.sim.addServer(`s-${index}`, { ...labels, 'provisioning-host': `s-${index}` });
    expect((await world.open()).all()).toHaveLength(count);
    expect(world.sim.requests.filter(({ path }) => /^\/(v1\/servers|1\.3\/server|)$/.test(path))).toHaveLength(3);
  });

  test.runIf(type !== 'cloudscale')('switches off a server that ignores the shutdown', async () => {
    const world = await simulate(Simulator);
    const account = await world.apply([world.spec('web')]);
    world.sim.ignoresShutdown = true;
    const asked = world.clock.now();
    await account.stop(account.machine('web'), TIMEOUT_MS);
    expect(account.machine('web').state).toBe('stopped');
    expect(world.clock.now() - asked).toBeGreaterThanOrEqual(120_000);
  });

  test('starts the server again when the new plan cannot be had', async () => {
    const world = await simulate(Simulator);
    await world.apply([world.spec('web')]);
    world.sim.soldOut = [other.plan];
    const code = type === 'cloudscale' ? 'provider_refused' : 'no_capacity';
    await expect(world.apply([world.spec('web', { plan: other.plan })])).rejects.toMatchObject({ code });
    expect((await world.open()).machine('web').state).toBe('running');
  });

  test.runIf(type !== 'aws')('keeps the deadline, and calls the server pending', async () => {
    const world = await simulate(Simulator);
    const failure = { code: 'not_ready', message: expect.stringMatching(/^web is still waiting .* after 5s$/) };
    await expect((await world.open()).create(world.spec('web'), 5000)).rejects.toMatchObject(failure);
    expect((await world.open()).machine('web')).toMatchObject({ state: 'pending', unfinished: true });
  });

  test('masks the credentials, and does not retry or quote wrong ones', async () => {
    const world = await simulate(Simulator);
    const error = await world.open({ settings: world.sim.settings('wrong-key') }).catch((failure) => failure);
    expect(error.code).toBe('provider_denied');
    expect(inspect(error, { depth: null })).not.toContain('wrong-key');
    expect(world.masked).toEqual([expect.stringContaining('wrong-key')]);
    expect(world.sim.requests).toHaveLength(1);
  });

  test('keeps neither passwords from replies nor user data', async () => {
    const world = await simulate(Simulator);
    const account = await world.apply([world.spec('web', { user_data: '#cloud-config\npassword: a-root-password\n' })]);
    expect(inspect([account.all(), world.warnings, await world.sim.servers()], { depth: null })).not.toContain(
      'a-root-password',
    );
  });
}
