import { expect, test } from 'vitest';
import { backoffMs, poll, retry } from '../../src/base/retry.js';

function fakeClock() {
  const pauses = [];
  return {
    pauses,
    now: () => pauses.reduce((sum, pause) => sum + pause, 0),
    sleep: async (milliseconds) => pauses.push(milliseconds),
  };
}

test('poll pauses longer each time, and checks once more at the deadline', async () => {
  const clock = fakeClock();
  const checkedAt = [];
  const check = () => {
    checkedAt.push(clock.now());
    return false;
  };
  expect(await poll(check, { firstMs: 100, longestMs: 300, timeoutMs: 1000, clock })).toBeUndefined();
  expect(checkedAt).toEqual([0, 100, 300, 600, 900, 1000]);
});

test('poll returns the first result, also an empty one', async () => {
  expect(await poll((attempt) => attempt === 3 && '', { firstMs: 1, clock: fakeClock() })).toBe('');
});

test('retry throws the first error that is not to be retried', async () => {
  const clock = fakeClock();
  const work = (attempt) => Promise.reject(new Error(`attempt ${attempt}`));
  const shouldRetry = (_error, attempt) => attempt < 3;
  await expect(retry(work, { firstMs: 10, factor: 3, shouldRetry, clock })).rejects.toThrow('attempt 3');
  expect(clock.pauses).toEqual([10, 30]);
});

test('a signal ends a pause', async () => {
  await expect(poll(() => false, { firstMs: 3_600_000, signal: AbortSignal.abort() })).rejects.toThrow('aborted');
});

test('jitter stays within its share', () => {
  const pauses = Array.from({ length: 200 }, () => backoffMs(2, { firstMs: 50, jitter: 0.25 }));
  expect(Math.min(...pauses)).toBeGreaterThanOrEqual(75);
  expect(Math.max(...pauses)).toBeLessThanOrEqual(125);
  expect(new Set(pauses).size).toBeGreaterThan(1);
});
