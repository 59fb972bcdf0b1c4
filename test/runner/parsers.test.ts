import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader } from '../../src/remote/runner/frames.js';
import { parseObservation } from '../../src/remote/runner/observation.js';
import { parseOutputs } from '../../src/remote/runner/outputs.js';
import { mutation, seeded, soup } from '../support/fuzz.js';
import { filesBelow, linesOf, testInfra } from '../support/infra.js';

test('frames read back as they were sent, wherever the stream is cut', () => {
  const data = soup('\n', 'NON', 'NONCE', 'CE', ' ', '0', '\r', 'é', '\0').filter((text) => !text.includes('\nNONCE '));
  const frames = fc.array(fc.tuple(data, soup('0', ' ', 'é', 'NONCE')), { maxLength: 4 });
  const property = fc.property(frames, fc.infiniteStream(fc.integer({ min: 1, max: 12 })), (sent, sizes) => {
    const [read, held] = [[], []];
    const reader = new FrameReader(
      'NONCE',
      (bytes) => held.push(bytes),
      (words) => read.push([Buffer.concat(held.splice(0)).toString(), words]),
    );
    const stream = Buffer.from(sent.map(([text, words]) => `${text}\nNONCE ${words}\n`).join(''));
    for (let at = 0; at < stream.length;) reader.add(stream.subarray(at, (at += sizes.next().value)));
    expect([read, held]).toEqual([sent, []]);
  });
  fc.assert(property, seeded(500));
});

test('whatever a script writes as outputs, each value is known for masking, and no mistake quotes one', () => {
  const property = fc.property(soup('a', 'b=', '<<', 'END', '\n', '\r\n', ' ', '¤', '__proto__'), (text) => {
    const { values, written, mistake = '' } = parseOutputs(text);
    for (const [key, value] of values) expect(written.get(key)).toContain(value);
    expect(mistake).not.toContain('¤');
  });
  fc.assert(property, seeded(500));
});

const observe = (place, lines) =>
  parseObservation(`file ${place} record\n${lines.map((line, index) => `${index + 1}:${line}\n`).join('')}`, '/home');

test('a torn patch leaves a record as it was', () => {
  const first = JSON.stringify({ format: 1, attempt: 'a', state: 'started' });
  const property = fc.property(fc.string(), fc.nat(), (running, cut) => {
    const patch = JSON.stringify({ running });
    const { stored } = observe('job.a', [first, patch.slice(0, cut % patch.length), '{"state":"done"}']);
    expect(stored.get('job.a').record).toEqual({ format: 1, attempt: 'a', state: 'done' });
  });
  fc.assert(property, seeded(200));
});

test('an edited record is used, or called damaged', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'a', servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { a: 1 } }] }] },
    'library/taskservs/app/package.yaml': { health: [{ command: 'true' }], services: { app: { unit: 'app' } } },
    'library/taskservs/app/default/install.sh': 'true',
    'library/taskservs/app/default/uninstall.sh': 'true',
  });
  await infra.ok('apply');
  infra.edit((settings) => (settings.servers[0].taskservs[0].vars.a = 2));
  const pathOf = (name) =>
    join(
      infra.on('a'),
      Object.keys(filesBelow(infra.on('a'))).find((path) => path.endsWith(`/${name}`)),
    );
  const file = pathOf('record');
  const record = Object.assign({}, ...linesOf(file).map((line) => JSON.parse(line)));
  const outcomeWith = async (path, content) => {
    writeFileSync(path, `${content}\n`);
    const { errors = [] } = await infra.json('plan --diff');
    return [...new Set(errors.map(({ code }) => code))].join();
  };

  const edited = mutation([null, true, 0, 'a', [], {}, [null], { a: null }]).map((change) => change(record));
  const property = fc.asyncProperty(edited, async (each) => {
    expect(['', 'damaged_record']).toContain(await outcomeWith(file, JSON.stringify(each)));
  });
  await fc.assert(property, { ...seeded(5), endOnFailure: true });
  expect(await outcomeWith(file, JSON.stringify({ ...record, parts: null }))).toBe('damaged_record');
  expect(await outcomeWith(file, '{"format":2}')).toBe('newer_record');
  expect(await outcomeWith(file, JSON.stringify(record))).toBe('');
  expect(await outcomeWith(pathOf('kept.json'), '{"format":1,"secrets":["')).toBe('damaged_record');
});
