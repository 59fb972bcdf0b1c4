import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseReferences } from '../../src/config/references/parse.js';
import { substitute } from '../../src/config/references/deferred.js';
import { quote } from '../../src/base/text/shell.js';
import { parseCommand, splitWords } from '../../src/workflows/command.js';
import { delayAfter } from '../../src/workflows/retry.js';
import { exampleInfra } from '../support/infra.js';
import { codes, tracedInfra } from './support.js';

const parse = (line, value = undefined) =>
  parseCommand(substitute(splitWords(parseReferences(line, () => undefined)), () => value));

test('a line splits into the words that a shell would see', () => {
  const property = fc.property(fc.array(fc.string()), (words) => {
    expect(splitWords(words.map(quote).join(' ')).map((word) => word.join(''))).toEqual(words);
  });
  fc.assert(property, { seed: 1 });
  expect(splitWords('a\\ b "c\\"\\d"')).toEqual([['a b'], ['c"\\d']]);
});

test('a reference stays one argument, and never becomes a flag', () => {
  const property = fc.property(fc.string(), (value) => {
    expect(parse('cluster run a b --var ${{ x }}', value).flags).toEqual({ var: [value] });
    expect(parse('cluster run a b --var=k=${{ x }}', value).flags).toEqual({ var: [`k=${value}`] });
    expect(parse('cluster install -- ${{ x }}', value)).toMatchObject({ args: [value], flags: {} });
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
  for (const line of ['apply ${{ x }}', 'apply ""${{ x }}', 'apply --${{ x }}'])
    expect(() => parse(line, '--prune')).toThrow('cannot supply a flag');
  expect(parse('apply --mode ${{ x }} --force')).toMatchObject({ flags: { force: true }, isPartial: true });
});

test('pauses grow up to their limit', () => {
  expect([1, 2, 3, 2000].map((failures) => delayAfter(failures, { max_delay: '3s' }))).toEqual([
    1000, 2000, 3000, 3000,
  ]);
  expect(delayAfter(2000, { delay: 0 })).toBe(0);
});

test('validate reports every mistake at once, each on its line', async () => {
  const mistakes = [
    ['{ script: "echo ${{ env.HOME }}" }', 'a script cannot hold a reference'],
    ['{ local: "echo ${{ inputs.tag }}" }', 'a script cannot hold a reference'],
    ['{ local: x, run: plan }', 'exactly one of'],
    ['{ local: x, needs: [nowhere] }', 'no operation "nowhere"'],
    ['{ local: x, retyr: 3 }', 'unknown key "retyr"'],
    ['{ local: x, batch: 2 }', '"batch" goes with script'],
    ['{ script: x, batch: [1, 200%] }', 'cannot be "200%"'],
    ['{ run: bundle apply x, batch: 2 }', '"batch" does not go with bundle apply, which cannot be split by server'],
    ['{ run: plan, max_failures: 2 }', '"max_failures" does not go with plan'],
    ['{ run: server restart --batch 1, batch: 2 }', '"batch" and --batch cannot both be given'],
    ['{ run: server restart --pause 1s, batch: 2 }', '"batch" and --pause cannot both be given'],
    ['{ run: "apply --max-failures ${{ inputs.tag }}" }', '--max-failures needs --batch'],
    ['{ run: server restart, batch: 2, vars: { a: b } }', '"vars" goes with script or local'],
    ['{ script: x, batch: 1, health: { command: "test ${{ inputs.tag }}" } }', 'a script cannot hold a reference'],
    ['{ run: apply, batch: 1, health: { command: "${{ env.HOME }}" } }', 'a script cannot hold a reference'],
    ['{ run: "server exec --batch 1 --health ${{ inputs.tag }} -- true" }', 'inside shell text'],
    ['{ run: "apply --batch 1 --health=x${{ env.HOME }}" }', 'inside shell text'],
    ['{ script: x, pause: 1s }', '"pause" needs "batch"'],
    ['{ script: x, servers: [b] }', 'no server matches "b"'],
    ['{ script: x, servers: [] }', 'selects nothing'],
    ['{ local: x, vars: { a: "${{ inputs.tga }}" } }', 'there is no inputs.tga'],
    ['{ local: x, vars: { a: "${{ servers.z.public_ip }}" } }', 'there is no server "z"'],
    ['{ local: x, vars: { a: "${{ input.tag }}" } }', 'unknown name "input"'],
    ['{ local: x, rollback_if_failed: true }', '"rollback_if_failed" needs "rollback"'],
    ['{ local: x, rollback: {} }', 'a rollback needs exactly one of'],
    ['{ run: server craete }', "unknown command 'craete'"],
    ['{ run: server }', 'names no command'],
    ['{ run: "" }', 'the command is empty'],
    ['{ run: server list --force }', 'does not take --force'],
    ['{ run: plan | cat }', 'no shell reads this line'],
    ['{ run: plan --infra other }', '--infra cannot be given'],
    ['{ run: cluster status rnig }', 'lists the cluster "rnig"'],
    ['{ run: server ssh a }', 'cannot run "server ssh"'],
    [`{ run: "server exec -- 'echo \${{ inputs.tag }}'" }`, 'inside shell text'],
    ['{ workflow: w }', 'call each other: w → w'],
    ['{ workflow: nowhere }', 'no workflow "nowhere"'],
    ['{ workflow: inner }', 'needs the input "n"'],
    ['{ workflow: inner, with: { n: many } }', 'must be a whole number'],
  ];
  const infra = tracedInfra(['a']);
  infra.workflow('inner', { inputs: { n: { type: 'integer' } }, operations: { only: { local: 'true' } } });
  infra.workflow(
    'w',
    `inputs: { tag: { type: string } }\noperations:\n${mistakes.map(([text], index) => `  o${index}: ${text}\n`).join('')}`,
  );
  const { exitCode, errors } = await infra.json('validate');
  expect(exitCode).toBe(2);
  expect(errors.map(({ line, message }) => [line, message])).toEqual(
    mistakes.map(([, message], index) => [index + 3, expect.stringContaining(message)]),
  );
});

test('references to operations are checked, and are edges', async () => {
  const infra = tracedInfra();
  const uses = (path) => ({ local: 'true', vars: { a: `\${{ operations.${path} }}` } });
  infra.workflow('w', {
    operations: {
      a: { local: 'true', outputs: { key: {} }, needs: ['b'] },
      b: uses('a.outputs.key'),
      c: uses('a.outputs.kye'),
      d: uses('z.outputs.key'),
    },
  });
  expect((await infra.json('workflow run w')).errors.map(({ message }) => message)).toEqual([
    'these operations wait for each other: a → b → a',
    'operations.a.outputs.kye: a has no output "kye"',
    'operations.z.outputs.key: the workflow w has no operation "z"',
  ]);
});

test('inputs and variables are checked before anything runs', async () => {
  const infra = tracedInfra();
  infra.workflow('w', {
    inputs: { n: { type: 'integer' }, tag: { type: 'string' } },
    operations: { first: { local: infra.note('ran') }, last: { local: 'true', vars: { a: '${{ env.UNSET }}' } } },
  });
  const result = await infra.json('workflow run w --input n=many --input tga=v2');
  expect(codes(result).sort()).toEqual(['invalid_value', 'missing_input', 'unknown_input', 'unset_variable']);
  expect([result.exitCode, infra.trace()]).toEqual([2, []]);
});

test('--check and graph show the flattened example, and touch nothing', async () => {
  const infra = exampleInfra('graph');
  const { steps, step } = await infra.ok('workflow run release --check');
  expect(steps.map(({ status }) => status)).toEqual(Array(6).fill('planned'));
  expect(step['workflow/release/mark'].reason).toContain('inputs.tag');
  expect((await infra.ok('graph release')).items.slice(-3)).toEqual([
    { id: 'workflow/release/verify/read', needs: ['workflow/release/mark'] },
    { id: 'workflow/release/verify/ring', needs: ['workflow/release/mark'] },
    { id: 'workflow/release/announce', needs: ['workflow/release/verify/read'] },
  ]);
  expect(existsSync(join(infra.folder, '.provisioning'))).toBe(false);
});
