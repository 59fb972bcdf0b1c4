import { expect, test } from 'vitest';
import { chooseValues, liveValue, randomFields, revisionOf, withValues } from '../../src/bundles/charts/random.js';

const map = (data, name = 'a') => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });

/** The data of a chart that renders as `template`, with a random word for each `#`, where the cluster has `live`. */
function kept(template, live) {
  const render = (word) => [map(JSON.parse(JSON.stringify(template).replaceAll('#', word)))];
  const renderings = [render('xFIRSTx'), render('xOTHERx')];
  const fields = randomFields(renderings);
  const chosen = chooseValues(renderings[0], fields, ({ path }) => liveValue(map(live), renderings[0][0], path));
  return withValues(renderings[0], chosen)[0].data;
}

test.each([
  [{ a: '#' }, { a: 'set by hand' }, { a: 'set by hand' }],
  [{ a: '#' }, {}, { a: 'xFIRSTx' }],
  [{ a: 'user=me;key=#;host=db' }, { a: 'user=me;key=old;host=db' }, { a: 'user=me;key=old;host=db' }],
  [{ a: '#', new: 'key=#' }, { a: '$&old' }, { a: '$&old', new: 'key=$&old' }],
  [
    { a: '#', url: 'me:#@two' },
    { a: 'older', url: 'me:older@one' },
    { a: 'older', url: 'me:older@two' },
  ],
])('%j with %j in the cluster gives %j', (template, live, result) => {
  expect(kept(template, live)).toEqual(result);
});

test.each([
  ['key=#;host=two', 'key=old;host=one'],
  ['you:#@db', 'me:old@db'],
  ['key = #\nmore = 1', 'key = old'],
])('%j is refused where the cluster has %j', (template, live) => {
  expect(() => kept({ a: template }, { a: live })).toThrow('the text around it has changed');
});

test('a place and the revision stay when a name is random, or the items of a list move', () => {
  const render = (word, before = []) => [map({ env: [...before, { name: 'KEY', value: word }] }, `job-${word}`)];
  const [one, two] = [
    [render('a'), render('b')],
    [render('c'), render('d')],
  ];
  expect(revisionOf(one[0], randomFields(one))).toBe(revisionOf(two[0], randomFields(two)));
  const moved = ['e', 'f'].map((word) => render(word, [{ name: 'NEW' }]));
  expect(randomFields(moved).map(({ place }) => place)).toEqual(randomFields(one).map(({ place }) => place));
});
