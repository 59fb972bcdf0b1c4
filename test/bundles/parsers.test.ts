import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseQuantity } from '../../src/bundles/kubernetes/quantity.js';
import { scheduleError } from '../../src/bundles/kubernetes/schedule.js';
import { quantityLike, scheduleLike } from './support.js';

const holds = (...property) => fc.assert(fc.property(...property), { seed: 9, numRuns: 1000 });

test('any text is a finite quantity, or none', () => {
  holds(fc.oneof(quantityLike, fc.string({ unit: 'binary' })), (text) => Number.isFinite(parseQuantity(text) ?? 0));
  expect(parseQuantity(`${'1'.repeat(1_000_000)}x`)).toBeUndefined();
});

test('an amount is the same in each unit', () => {
  const [decimal, binary] = [
    ['n', 'u', 'm', '', ...'kMGTPE'],
    ['', ...[...'KMGTPE'].map((letter) => `${letter}i`)],
  ];
  holds(fc.nat(999_999), fc.nat(8), fc.nat(5), (count, small, large) => {
    expect(parseQuantity(`${count / 1000}${decimal[small + 1]}`)).toBe(parseQuantity(`${count}${decimal[small]}`));
    expect(parseQuantity(`${count}${decimal[small]}`)).toBe(Number(`${count}e${small * 3 - 9}`));
    expect(parseQuantity(`${count}${binary[large + 1]}`)).toBe(parseQuantity(`${count * 1024}${binary[large]}`));
  });
});

test('any text is a schedule, or has a fault that is put in words', () => {
  holds(fc.oneof(scheduleLike, fc.string({ unit: 'binary' })), (text) => {
    expect(scheduleError(text) ?? 'fine').toMatch(/^(fine$|the |it needs a duration|it has \d+ fields|".*" is no )/s);
  });
});

test('a range is taken exactly when it rises within its field', () => {
  const [least, most] = [
    [0, 0, 1, 1, 0],
    [59, 23, 31, 12, 6],
  ];
  const near = (field) => fc.nat(most[field] + 2);
  const ranges = fc.nat(4).chain((field) => fc.tuple(fc.constant(field), near(field), near(field), fc.nat(3)));
  holds(ranges, ([field, first, last, step]) => {
    const schedule = Array(5).fill('*').with(field, `${first}-${last}/${step}`).join(' ');
    const isValid = least[field] <= first && first <= last && last <= most[field] && step > 0;
    expect(scheduleError(schedule) === undefined).toBe(isValid);
  });
});
