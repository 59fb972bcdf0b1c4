import { expect, test, vi } from 'vitest';
import { ConnectionPool } from '../../src/hosts/pool.js';

const limits = process.report.getReport().userLimits.open_files;

test.skipIf(limits.soft < 2000)('a fleet of over 1,000 takes turns, unless it has asked for more room', async () => {
  const closedAmong = async (pool, size) => {
    const makeRoom = vi.fn(async function () {
      pool.leave(this);
    });
    for (let index = 0; index < size; index++) await pool.enter({ isIdle: true, closesLast: false, makeRoom });
    return makeRoom.mock.calls.length;
  };
  expect(await closedAmong(new ConnectionPool(), 1500)).toBe(500);
  const grown = new ConnectionPool();
  grown.growTo(Infinity);
  expect(await closedAmong(grown, 1500)).toBe(0);
});
