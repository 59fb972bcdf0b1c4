import { inspect } from 'node:util';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { systemClock } from '../../../src/providers/clock.js';
import { freePort } from '../../support/ports.js';
import { simulate } from '../contract/world.js';
import { CloudscaleSimulator } from '../simulators/cloudscale.js';
import { HetznerSimulator } from '../simulators/hetzner.js';
import { UpCloudSimulator } from '../simulators/upcloud.js';

afterEach(vi.unstubAllEnvs);

describe.each([HetznerSimulator, CloudscaleSimulator, UpCloudSimulator])('$type', (Simulator) => {
  test("reads the maker's variables, and lets the account win", async () => {
    const { sim, open, masked } = await simulate(Simulator);
    for (const [name, value] of Object.entries(sim.environment('token-env\n'))) vi.stubEnv(name, value);
    await open({ settings: { token: undefined, endpoint: undefined } });
    await open({ settings: { token: 'token-own' } });
    expect(sim.requests.map(({ token }) => token)).toEqual(['token-env', 'token-own']);
    expect(masked).toEqual(['token-env', 'token-own']);
  });

  test('names the variable that is missing, and never swaps an empty token for it', async () => {
    const { sim, open } = await simulate(Simulator);
    const [variable] = Object.keys(sim.environment(''));
    vi.stubEnv(variable, 'token-of-another-project');
    await expect(open({ settings: { token: '' } })).rejects.toMatchObject({
      code: 'no_credentials',
      hint: expect.stringContaining(variable),
    });
    expect(sim.requests).toEqual([]);
  });
});

test.each([
  [{ token: 'token\nsecret' }, 'invalid_credentials'],
  [{ endpoint: '127.0.0.1/secret' }, 'invalid_endpoint'],
  [{ endpoint: 'http://user:secret@127.0.0.1/' }, 'invalid_endpoint'],
  [{ endpoint: '' }, 'invalid_endpoint'],
])('refuses %j without quoting it', async (settings, code) => {
  const { sim, open } = await simulate(HetznerSimulator);
  vi.stubEnv('HCLOUD_ENDPOINT', `${sim.url}/v1`);
  const error = await open({ settings }).catch((failure) => failure);
  expect(error.code).toBe(code);
  expect(inspect(error)).not.toContain('secret');
});

test('says soon that nothing answers', async () => {
  const { open, clock } = await simulate(HetznerSimulator);
  const start = clock.now();
  const failure = { code: 'provider_unreachable', message: expect.stringContaining('ECONNREFUSED') };
  await expect(open({ settings: { endpoint: `http://127.0.0.1:${await freePort()}` } })).rejects.toMatchObject(failure);
  expect(clock.now() - start).toBeLessThanOrEqual(1500);
});

test.each([
  [{ status: 200, body: '<html>secret</html>' }, 'not JSON'],
  [{ status: 400, body: '<html>secret</html>' }, 'HTTP 400'],
  [{ status: 307, headers: { location: '/v1/secret' } }, 'HTTP 307'],
  [{ status: 422, body: { root_password: 'secret', error: { code: 'odd', message: 'a\n\x1b[2Jb' } } }, 'a [2Jb (odd)'],
])('shows only the gist of %j', async (reply, words) => {
  const { sim, open } = await simulate(HetznerSimulator);
  sim.intercept = () => reply;
  const error = await open().catch((failure) => failure);
  expect(error.message).toContain(words);
  expect(inspect([error, sim.requests.map(({ path }) => path)])).not.toContain('secret');
});

test('gives up on a request that is never answered', async () => {
  const { sim } = await simulate(HetznerSimulator);
  sim.intercept = () => new Promise(() => undefined);
  const asking = systemClock.within(20, new AbortController().signal, (signal) => fetch(sim.url, { signal }));
  await expect(asking).rejects.toThrow('no answer in time');
});
