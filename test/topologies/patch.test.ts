import { expect, test } from 'vitest';
import { applyOperation } from '../../src/config/topologies/patch.js';

const target = () => ({ map: { a: 1, 'x/y~': 2 }, list: ['p', 'q'] });

test.each([
  [{ op: 'add', path: '/map/b', value: [3] }, { map: { a: 1, 'x/y~': 2, b: [3] } }],
  [{ op: 'add', path: '/map/a', value: 0 }, { map: { a: 0, 'x/y~': 2 } }],
  [{ op: 'add', path: '/list/0', value: 'n' }, { list: ['n', 'p', 'q'] }],
  [{ op: 'add', path: '/list/2', value: 'n' }, { list: ['p', 'q', 'n'] }],
  [{ op: 'add', path: '/list/-', value: 'n' }, { list: ['p', 'q', 'n'] }],
  [{ op: 'replace', path: '/list/1', value: 'n' }, { list: ['p', 'n'] }],
  [{ op: 'remove', path: '/map/x~1y~0' }, { map: { a: 1 } }],
  [{ op: 'remove', path: '/list/0' }, { list: ['q'] }],
  [{ op: 'move', from: '/list/0', path: '/list/1' }, { list: ['q', 'p'] }],
  [{ op: 'copy', from: '/map/a', path: '/list/1' }, { list: ['p', 1, 'q'] }],
  [{ op: 'test', path: '/list', value: ['p', 'q'] }, {}],
])('%j', (operation, changes) => {
  const original = target();
  expect(applyOperation(original, operation)).toEqual({ ...target(), ...changes });
  expect(original).toEqual(target());
});

test.each([
  [{ op: 'add', path: '/none/b', value: 1 }, 'the target has no "none"'],
  [{ op: 'add', path: '/list/3', value: 1 }, 'the list /list has no item 3'],
  [{ op: 'add', path: '/list/01', value: 1 }, 'has no item 01'],
  [{ op: 'add', path: '/map/a/b', value: 1 }, '/map/a is neither a map nor a list'],
  [{ op: 'add', path: '/__proto__', value: {} }, 'has no "__proto__"'],
  [{ op: 'replace', path: '/map/b', value: 1 }, '/map has no "b"'],
  [{ op: 'remove', path: '/list/-' }, 'has no item -'],
  [{ op: 'remove', path: '/map/constructor' }, 'has no "constructor"'],
  [{ op: 'move', from: '/map', path: '/map/inner' }, 'it lies inside what is moved'],
  [{ op: 'test', path: '/map/a', value: '1' }, 'it is not "1"'],
])('%j is refused', (operation, message) => {
  expect(() => applyOperation(target(), operation)).toThrow(message);
});
