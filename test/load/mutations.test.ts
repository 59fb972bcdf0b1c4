import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { apply, ProvisioningError, Refusal, validate } from '../../src/api/index.js';
import { repository } from '../support/command.js';
import { mutation, seeded } from '../support/fuzz.js';
import { exampleInfra, filesBelow } from '../support/infra.js';

const REFERENCES = ['env.UNSET', 'env', 'secrets.a', 'secrets', 'vars', 'vars.title', 'inputs', 'inputs.image']
  .concat(['servers.a.public_ip', 'clusters.ring.outputs.id', 'resources.pages', 'operations.mark', '1 +'])
  .map((path) => `\${{ ${path} }}`);
const WORDS = ['', ' ', 'a', 'yes', '*', '..', '/', '\0', 'a\nb', '“a”', 'constructor', '__proto__', 'absent', '50%'];
const VALUES = [null, true, 0, -1, 1.5, 1e30, [], {}, [null], [[]], [{}], { a: null }, ...WORDS, ...REFERENCES];

const schemaKeys = (name) =>
  readFileSync(`${repository}schemas/${name}.schema.json`, 'utf8').match(/(?<=")\w+(?=": \{)/g);
const KEYS = [...new Set(['settings', 'package', 'class', 'workflow', 'bundle'].flatMap(schemaKeys))];

const ofValues = fc
  .array(mutation(VALUES, [...WORDS, ...KEYS]), { minLength: 1, maxLength: 2 })
  .map((changes) => (text) => stringify(changes.reduce((document, change) => change(document), parse(text))));
const ofText = fc
  .noBias(fc.tuple(fc.nat(), fc.nat(4), fc.constantFrom(...':-#&*!|"{}[],?\t\n', '', '${{', '<<: ', '{%', '{{')))
  .map(([at, removed, added]) => (text) => {
    const start = at % text.length;
    return text.slice(0, start) + added + text.slice(start + removed);
  });

/** What the command would call a fault of its own. */
function faultsOf(outcome) {
  const errors = outcome instanceof Refusal ? outcome.errors : outcome instanceof Error ? [outcome] : [];
  return [...errors, ...(outcome.steps ?? []).flatMap(({ error }) => error ?? [])]
    .filter((error) => !(error instanceof ProvisioningError) || error.code === 'internal_error')
    .map((error) => (error.cause ?? error).stack);
}

// Through the library, since a process for each case would allow only a few.
test.each(['bundle', 'cloud', 'demo', 'graph', 'modes', 'topology'])(
  'a damaged copy of the example %s is valid, or is refused for a reason',
  async (name) => {
    const infra = exampleInfra(name);
    const paths = Object.keys(filesBelow(infra.folder)).filter((path) => /\.(yaml|j2)$/.test(path));
    const cases = fc
      .tuple(fc.constantFrom(...paths.sort()), fc.oneof(ofValues, ofValues, ofValues, ofText), ofText)
      .map(([path, change, changeText]) => [path, (path.endsWith('.j2') ? changeText : change)(originals[path])]);
    const originals = Object.fromEntries(paths.map((path) => [path, infra.read(path)]));
    const property = fc.asyncProperty(cases, async ([path, text]) => {
      infra.write({ ...originals, [path]: text });
      for (const call of [validate, apply])
        expect(faultsOf(await call({ infra: infra.folder, check: true }).catch((error) => error))).toEqual([]);
    });
    await fc.assert(property, { ...seeded(25), endOnFailure: true });
  },
);
