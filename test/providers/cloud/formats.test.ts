import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatAddress, formatRange, parseRange, rangeBetween } from '../../../src/providers/cloud/addresses.js';
import { LABEL, labelValue, marksOf, Owner, SAFE_VALUE, withMarks } from '../../../src/providers/cloud/labels.js';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 300 });

test('the labels of format 1 stay as they are', () => {
  const owner = new Owner('shop', 'main');
  const marks = { protect: true, hostKey: `SHA256:${'A'.repeat(41)}QA`, origin: 'farm' };
  expect(withMarks(owner.labels(owner.birthLabels({ image: 'debian-12' })), marks)).toEqual({
    'provisioning-format': '1',
    'provisioning-infra': 'shop',
    'provisioning-account': 'main',
    'provisioning-image': 'debian-12',
    'provisioning-user-data': 'none',
    'provisioning-ssh-keys': 'none',
    'provisioning-protect': 'true',
    'provisioning-host-key': '74',
    'provisioning-origin': 'farm',
  });
  expect(Object.values(LABEL).filter((key) => key.length > 32)).toEqual([]);
});

test('any fingerprint fits a label, and comes back', () =>
  holds(fc.uint8Array({ minLength: 32, maxLength: 32 }), (bytes) => {
    const hostKey = `SHA256:${Buffer.from(bytes).toString('base64').slice(0, 43)}`;
    const labels = withMarks({}, { hostKey });
    expect(labels[LABEL.hostKey]).toMatch(SAFE_VALUE);
    expect(marksOf(labels)).toEqual({ hostKey });
  }));

test('any text gets a label value and a name of its own', () =>
  holds(fc.string({ unit: 'binary', maxLength: 90, size: 'max' }), (text) => {
    for (const each of [text, `a${text}`, `${text}-`]) {
      expect(labelValue(each)).toMatch(SAFE_VALUE);
      expect(new Owner(each, 'main').name(each)).toMatch(SAFE_VALUE);
    }
    expect(labelValue(`${text}-`)).not.toBe(labelValue(`${text}_`));
  }));

test('user data leaves too little in its label to confirm a guess', () => {
  const digest = (infra, user_data) => new Owner(infra, 'main').birthLabels({ user_data })[LABEL.userData];
  const digests = [digest('shop', 'password: a'), digest('shop', 'password: b'), digest('other', 'password: a')];
  expect(new Set(digests).size).toBe(3);
  for (const each of digests) expect(each).toMatch(/^[0-9a-f]{3}$/);
});

test('refuses marks that no label can hold', () => {
  for (const marks of [{ origin: 'a/b' }, { hostKey: 'MD5:00' }])
    expect(() => withMarks({}, marks)).toThrow(/label|fingerprint/);
});

test('a range comes back from its two ends', () =>
  holds(fc.oneof(fc.tuple(fc.ipV4(), fc.nat(32)), fc.tuple(fc.ipV6(), fc.nat(128))), ([address, prefix]) => {
    const range = parseRange(`${address}/${prefix}`);
    const [start, end] = [range.first, range.last].map((value) => formatAddress(value, range.family));
    expect(rangeBetween(start, end)).toBe(formatRange(range));
  }));

test('two ends that make no block stay two ends', () => {
  expect(rangeBetween('10.0.0.1', '10.0.0.2')).toBe('10.0.0.1-10.0.0.2');
});
