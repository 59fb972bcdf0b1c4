import { expect, test } from 'vitest';
import { TIMEOUT_MS } from './world.js';

const FINGERPRINT = 'SHA256:AAt/+zDOW4CMyMVnbNm8DlGxLFOCNOBxTNlwSBGMpx0';

/** What every provider that makes servers does. `newWorld` cleans up after the test. */
export function lifecycleContract(newWorld) {
  test('creates, finds, stops, starts and deletes servers', async () => {
    const world = await newWorld();
    expect((await world.open()).all()).toEqual([]);
    await world.apply([world.spec('web-1'), world.spec('web-2')]);

    const account = await world.open();
    expect(
      account
        .all()
        .map(({ hostname, state }) => `${hostname} ${state}`)
        .sort(),
    ).toEqual(['web-1 running', 'web-2 running']);
    const { id, publicIp, endpoint } = account.machine('web-1');
    expect(publicIp ?? endpoint.host).toMatch(/^[\d.]+$/);

    await account.stop(account.machine('web-1'), TIMEOUT_MS);
    expect((await world.open()).machine('web-1')).toMatchObject({ id, state: 'stopped' });
    expect(await world.differences(world.spec('web-1'))).toEqual([]);
    await account.start(account.machine('web-1'), TIMEOUT_MS);
    expect((await world.open()).machine('web-1')).toMatchObject({ id, state: 'running' });

    await account.delete(account.machine('web-1'), TIMEOUT_MS);
    await account.release();
    expect((await world.open()).all()).toMatchObject([{ hostname: 'web-2', state: 'running' }]);
    await account.create(world.spec('web-1'), TIMEOUT_MS);
    expect(account.machine('web-1').id).not.toBe(id);

    await world.destroy();
    expect((await world.open()).all()).toEqual([]);
  });

  test('keeps marks with the server, from the create call on', async () => {
    const world = await newWorld();
    const born = { protect: true, origin: 'farm.workers', immutable: 'a1b2' };
    const account = await world.apply([world.spec('db', { marks: born })]);
    expect((await world.open()).machine('db').marks).toEqual(born);

    const machine = account.machine('db');
    await Promise.all([account.mark(machine, { hostKey: FINGERPRINT }), account.mark(machine, { protect: false })]);
    const { protect, ...marks } = (await world.open()).machine('db').marks;
    expect(protect).toBeFalsy();
    expect(marks).toEqual({ origin: born.origin, immutable: born.immutable, hostKey: FINGERPRINT });
  });

  test('shows an infra only its own servers', async () => {
    const world = await newWorld();
    await world.apply([world.spec('web')]);
    expect((await world.destroy({ infraName: `other-${Date.now()}` })).all()).toEqual([]);
    expect((await world.open()).all()).toMatchObject([{ hostname: 'web', state: 'running' }]);
  });
}
