import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateHybridIdentity, generateX25519Identity, identityToRecipient } from 'age-encryption';
import { expect, test, vi } from 'vitest';
import { generateKeyPair } from '../../src/providers/key-pair.js';
import { describeWith } from '../support/programs.js';
import { writeSopsFile } from '../support/sops.js';
import { edit, keylessFolder, openSecrets } from './support.js';

const sops = (folder, ...args) => execFileSync('sops', args, { cwd: folder, encoding: 'utf8', stdio: 'pipe' });

/** `rule` adds to the creation rule. */
async function encrypted(name, text, { rule = {}, generate = generateX25519Identity } = {}) {
  const key = await generate();
  const creation_rules = [{ age: await identityToRecipient(key), ...rule }];
  const folder = keylessFolder({ [name]: text, '.sops.yaml': { creation_rules } });
  sops(folder, 'encrypt', '--in-place', name);
  vi.stubEnv('SOPS_AGE_KEY', key);
  return join(folder, name);
}

/** For the tests that must show that the program is not needed. */
const hideSops = () => vi.stubEnv('PATH', '/nonexistent');

const YAML = `# a comment
zebra: first # beside a value
"10": ten
"2": two
__proto__: own
"a:b": colon
empty: ""
nothing: null
"no": "yes"
text: "é😀 \\"quoted\\"\\r\\n  second line\\n"
digits: "007"
flag: false
when: 2024-03-25T22:08:10Z
numbers: [0, -5, 9007199254740993, 3.14, 1.0, 1.0e+21, 1.5e-9, 1234567.5]
list:
  # in a list
  - a # after an item
  - [b, { c: d }]
  - {}
  - []
`;
const VALUES = {
  zebra: 'first',
  10: 'ten',
  2: 'two',
  ['__proto__']: 'own',
  'a:b': 'colon',
  empty: '',
  nothing: null,
  no: 'yes',
  text: 'é😀 "quoted"\r\n  second line\n',
  digits: '007',
  flag: false,
  when: '2024-03-25T22:08:10Z',
  numbers: [0, -5, '9007199254740993', 3.14, 1, 1e21, 1.5e-9, 1234567.5],
  list: ['a', ['b', { c: 'd' }], {}, []],
};

describeWith(['sops'], 'files that sops wrote', () => {
  test.each([
    [{}, true],
    [{ unencrypted_suffix: 'bra' }, false],
    [{ encrypted_suffix: 'bra' }, true],
    [{ unencrypted_regex: '^(zebra|numbers|list)$' }, false],
    [{ encrypted_regex: '(?i)^ZEB' }, true],
    [{ encrypted_regex: '^[[:alpha:]]{5}$' }, true],
    [{ encrypted_regex: '^c$' }, false],
    [{ encrypted_regex: '^zebra$', mac_only_encrypted: true }, true],
    [{ unencrypted_comment_regex: 'a comment' }, false],
    [{ encrypted_comment_regex: 'a comment' }, true],
  ])('YAML with %j', async (rule, isMasked) => {
    const { read, masked } = openSecrets(await encrypted('s.yaml', YAML, { rule }));
    hideSops();
    expect(await read()).toEqual(VALUES);
    expect(masked.includes('first')).toBe(isMasked);
  });

  test.each([{}, { encrypted_regex: '^z$' }])('JSON with %j', async (rule) => {
    const text =
      '{"z": "<é\\u2028😀>", "10": [1, 2.5, 1e21, 1e20, 1e-7, null, true], "2": {"": ""}, "p": "a\\tb\\u007f #: <"}';
    const { read } = openSecrets(await encrypted('s.json', text, { rule }));
    const expected = JSON.parse(text);
    if (rule.encrypted_regex) expected[10][3] = '100000000000000000000';
    expect(await read()).toEqual(expected);
  });

  test.each([{}, { mac_only_encrypted: true }])('dotenv with %j', async (rule) => {
    const file = await encrypted('s.env', '# note\nB=a=b\\nc\n1="quoted"\nEMPTY=\nsops=x\nP_unencrypted=x\\ny\n', {
      rule,
    });
    const expected = { B: 'a=b\nc', 1: '"quoted"', EMPTY: '', sops: 'x', P_unencrypted: 'x\ny' };
    expect(await openSecrets(file).read()).toEqual(expected);
    edit(file, (text) => text.replaceAll('\n', '\r\n'));
    expect(await openSecrets(file).read()).toEqual(expected);
  });

  test('a post-quantum key, and CRLF line endings', async () => {
    const file = await encrypted('s.yaml', 'a: b\n', { generate: generateHybridIdentity });
    edit(file, (text) => text.replaceAll('\n', '\r\n'));
    hideSops();
    expect(await openSecrets(file).read()).toEqual({ a: 'b' });
  });

  test('binary data is refused rather than mangled', async () => {
    const { read } = openSecrets(await encrypted('s.yaml', 'raw: !!binary /v8=\nother: fine\n'));
    expect(await read(['raw'])).toMatchObject({ code: 'secrets_invalid', hint: 'Store it as base64.' });
    expect(await read(['other'])).toBe('fine');
  });

  test.each([
    ['a removed value', (text) => text.replace(/^b: .*\n/m, ''), 'MAC'],
    ['a renamed key', (text) => text.replace(/^b:/m, 'c:'), 'moved or renamed'],
    ['swapped items', (text) => text.replace(/( +- ENC.*\n)( +- ENC.*\n)/, '$2$1'), 'MAC'],
    ['an item passed off as a comment', (text) => text.replace(/(- ENC.*)type:str/, '$1type:comment'), 'MAC'],
    ['a changed plain value', (text) => text.replace('plain', 'other'), 'MAC'],
    ['a value added in the clear', (text) => `added: hush\n${text}`, 'is not encrypted'],
    ['a changed date', (text) => text.replace(/lastmodified: "\d/, 'lastmodified: "1'), 'MAC'],
    ['a removed MAC', (text) => text.replace(/ +mac: .*\n/, ''), 'MAC'],
    ['a narrowed MAC', (text) => text.replace(/( +)mac: /, '$1mac_only_encrypted: true\n$&'), 'MAC'],
  ])('refuses %s', async (_what, change, message) => {
    const file = await encrypted('s.yaml', 'a: one\nb: two\nlist: [x, y]\np_unencrypted: plain\n');
    edit(file, change);
    const error = await openSecrets(file).read(['a']);
    expect(error).toMatchObject({ code: 'secrets_invalid', message: expect.stringContaining(message) });
    expect(error.stack + JSON.stringify(error)).not.toContain('hush');
  });

  test('another kind of key goes through the program, except offline', async () => {
    const pair = generateKeyPair();
    const file = await encrypted('s.yaml', YAML, { rule: { age: pair.public } });
    const locked = (hint) => ({ code: 'secret_locked', hint: expect.stringContaining(hint) });
    expect(await openSecrets(file).read()).toMatchObject(locked('found no key'));

    writeFileSync(`${file}.key`, pair.private);
    vi.stubEnv('SOPS_AGE_SSH_PRIVATE_KEY_FILE', `${file}.key`);
    const { read, masked } = openSecrets(file);
    expect(await read([], true)).toMatchObject(locked('not run offline'));
    expect(await read()).toEqual(VALUES);
    expect(masked).toEqual(expect.arrayContaining(['first', '9007199254740993']));

    edit(file, (text) => text.replace(/^digits: .*\n/m, ''));
    expect(await openSecrets(file).read()).toMatchObject({ code: 'secrets_invalid' });
    hideSops();
    expect(await openSecrets(file).read()).toMatchObject(locked('is not on PATH'));
  });

  test('several key groups go through the program', async () => {
    const keys = [await generateX25519Identity(), await generateX25519Identity()];
    const key_groups = await Promise.all(keys.map(async (key) => ({ age: [await identityToRecipient(key)] })));
    const file = await encrypted('s.env', 'A=b\n', { rule: { age: undefined, key_groups } });
    vi.stubEnv('SOPS_AGE_KEY', keys.join('\n'));
    expect(readFileSync(file, 'utf8')).toContain('key_groups');
    expect(await openSecrets(file).read()).toEqual({ A: 'b' });
  });

  test.each(['s.yaml', 's.json'])("sops reads the %s of the tests' own writer", async (name) => {
    const folder = keylessFolder();
    const values = { a: { b: ['c', 1, 2.5, true, ''], d_unencrypted: 'e' } };
    vi.stubEnv('SOPS_AGE_KEY', await writeSopsFile(join(folder, name), values));
    expect(JSON.parse(sops(folder, 'decrypt', '--output-type', 'json', name))).toEqual(values);
  });
});
