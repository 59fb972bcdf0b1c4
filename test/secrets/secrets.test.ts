import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { armor, Encrypter, generateX25519Identity } from 'age-encryption';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { decryptValue, sopsText } from '../../src/config/secrets/sops/value.js';
import { writeFiles } from '../support/folders.js';
import { describeWith, testData } from '../support/programs.js';
import { encryptValue, writeSopsFile } from '../support/sops.js';
import { edit, keylessFolder, openSecrets } from './support.js';

const VALUES = { db: { password: 'hunter2', port: 5432, tls: true, host_unencrypted: 'db' }, list: ['one', 'two'] };
const seeded = { seed: 11, numRuns: 500 };

async function fixture({ withKey = true } = {}) {
  const folder = keylessFolder();
  const file = join(folder, 'secrets.sops.yaml');
  const key = await writeSopsFile(file, VALUES);
  if (withKey) vi.stubEnv('SOPS_AGE_KEY', key);
  return { folder, file, key };
}

describeWith(['test-data'], 'a file of SOPS 3.8', () => {
  test('decrypts to its published values', async () => {
    keylessFolder();
    vi.stubEnv('SOPS_AGE_KEY_FILE', join(testData, 'sops/public-test-key.txt'));
    const { '0word': _absent, ...expected } = JSON.parse(readFileSync(join(testData, 'sops/secret.json'), 'utf8'));
    expect(await openSecrets(join(testData, 'sops/secret.enc.yaml')).read()).toEqual(expected);
  });
});

test('masks the key and the encrypted values that it gives out', async () => {
  const { file, key } = await fixture();
  const { read, masked } = openSecrets(file);
  expect(await read(['db'])).toEqual(VALUES.db);
  expect(masked).toEqual([key, 'hunter2', '5432']);
  expect(await read(['list', 1])).toBe('two');
});

test('without a key, knows the names and says where it looked', async () => {
  const { file, folder } = await fixture({ withKey: false });
  vi.stubEnv('SOPS_AGE_KEY', await generateX25519Identity());
  const { secrets, read } = openSecrets(file);
  const paths = [
    ['db', 'port'],
    ['list', 1],
    ['list', 2],
    ['list', 'length'],
    ['sops'],
    ['db', 'port', 'x'],
    ['constructor'],
  ];
  expect(paths.map((path) => secrets.has(path))).toEqual([true, true, false, false, false, false, false]);
  expect(secrets.names([])).toEqual(['db', 'list']);
  expect(await read(['db', 'pasword'])).toMatchObject({ code: 'secret_missing', hint: 'Did you mean "password"?' });
  const error = await read(['db', 'password']);
  expect(error.code).toBe('secret_locked');
  expect(error.hint).toContain(
    `SOPS_AGE_KEY (no key that fits); SOPS_AGE_KEY_FILE (not set); SOPS_AGE_KEY_CMD (not set); ${folder}/config/sops/age/keys.txt (not found)`,
  );
});

test.each(['SOPS_AGE_KEY', 'SOPS_AGE_KEY_FILE', 'SOPS_AGE_KEY_CMD', 'the usual file'])(
  'finds one key of several in %s',
  async (place) => {
    const { folder, file, key } = await fixture({ withKey: false });
    const keys = `# two keys\r\n${await generateX25519Identity()}\r\nAGE-SECRET-KEY-1MISTYPED\n\n${key}\n`;
    const keyFile = place.startsWith('SOPS') ? 'my $keys' : 'config/sops/age/keys.txt';
    writeFiles(folder, { [keyFile]: keys });
    const value = {
      SOPS_AGE_KEY: keys,
      SOPS_AGE_KEY_FILE: join(folder, keyFile),
      SOPS_AGE_KEY_CMD: `cat "${folder}"/my\\ '$keys'`,
    }[place];
    if (value) vi.stubEnv(place, value);
    expect(await openSecrets(file).read()).toEqual(VALUES);
  },
);

test('runs the key command once, and never offline', async () => {
  const { folder, file, key } = await fixture({ withKey: false });
  vi.stubEnv('SOPS_AGE_KEY_CMD', `sh -c 'echo $SOPS_AGE_RECIPIENT >>${folder}/calls; echo ${key}'`);
  const { read } = openSecrets(file);
  expect((await read(['list'], true)).hint).toContain('SOPS_AGE_KEY_CMD (not run offline)');
  expect(existsSync(`${folder}/calls`)).toBe(false);
  expect(await Promise.all([read(['list']), read(['db'])])).toEqual([VALUES.list, VALUES.db]);
  expect(readFileSync(`${folder}/calls`, 'utf8')).toMatch(/^age1\w+\n$/);
});

test('a key in the wrong place is not echoed', async () => {
  const { file, key } = await fixture({ withKey: false });
  vi.stubEnv('SOPS_AGE_KEY_FILE', key);
  vi.stubEnv('SOPS_AGE_KEY_CMD', `sh -c 'echo ${key}; exit 3'`);
  const { hint } = await openSecrets(file).read();
  expect(hint).toContain('(holds a key instead of a path); SOPS_AGE_KEY_CMD (exited with 3)');
  expect(hint).not.toContain(key);
});

test.each([true, false])('asks for the passphrase of a key file (armored: %s)', async (armored) => {
  const { folder, file, key } = await fixture({ withKey: false });
  const encrypter = new Encrypter();
  encrypter.setPassphrase('open sesame');
  encrypter.setScryptWorkFactor(2);
  const bytes = await encrypter.encrypt(key);
  writeFiles(folder, { 'config/sops/age/keys.txt': armored ? armor.encode(bytes) : Buffer.from(bytes) });
  expect(await openSecrets(file, 'open sesame').read()).toEqual(VALUES);
  expect((await openSecrets(file, 'wrong').read()).hint).toContain('wrong passphrase');
  expect((await openSecrets(file).read()).hint).toContain('needs a passphrase');
});

test('later files win, and only those that supply a path need a key', async () => {
  const { folder, file, key } = await fixture();
  const [later, foreign] = [join(folder, 'later.json'), join(folder, 'foreign.yaml')];
  await writeSopsFile(later, { db: { password: 'newer' }, list: ['three'] }, key);
  await writeSopsFile(foreign, { db: { password: 'overridden' }, other: 'x' });
  const { read } = openSecrets([foreign, file, later]);
  expect(await read(['db'])).toEqual({ ...VALUES.db, password: 'newer' });
  expect(await read(['list'])).toEqual(['three']);
  expect(await read(['other'])).toMatchObject({ code: 'secret_locked' });
  expect(await openSecrets([file, later, file]).read()).toEqual(VALUES);
});

test('a missing or broken file never lets an earlier value through', async () => {
  const { folder, file } = await fixture();
  const absent = join(folder, 'absent.yaml');
  expect(openSecrets(absent).secrets.has(['db'])).toBe(false);
  expect(await openSecrets(absent).read(['db'])).toMatchObject({
    code: 'secret_missing',
    hint: expect.stringContaining(absent),
  });
  expect(openSecrets([file, absent]).secrets.has(['db'])).toBeUndefined();
  expect(await openSecrets([file, absent]).read(['db', 'port'])).toMatchObject({ code: 'secrets_invalid' });
  expect(await openSecrets([absent, file]).read(['db', 'port'])).toBe(5432);
});

test('the fingerprint follows the content, which is read at first use', async () => {
  const { folder, file, key } = await fixture();
  const copy = openSecrets(join(folder, 'copy.yaml')).secrets;
  writeFileSync(join(folder, 'copy.yaml'), readFileSync(file));
  expect(copy.fingerprint()).toBe(openSecrets(file).secrets.fingerprint());
  await writeSopsFile(file, { rotated: 'x' }, key);
  expect(copy.fingerprint()).not.toBe(openSecrets(file).secrets.fingerprint());
});

test.each([
  ['a.yaml', 'password: hush\n', 'is not encrypted', undefined],
  ['a.yaml', '', 'is not encrypted', undefined],
  ['a.yaml', 'a: 1\npassword: "hush\\q"\n', 'cannot be read as YAML', 2],
  ['a.yaml', 'a: 1\n---\nb: hush\n', 'more than one document', 2],
  ['a.yaml', 'a: 1\nb: *hush\n', 'alias', 2],
  ['a.json', '{"a": "hush"\n "b": 1}', 'cannot be read as JSON', 2],
  ['a.env', 'A=1\nhush\n', 'not NAME=value', 2],
])('refuses %s with %j, and quotes none of it', async (name, text, message, line) => {
  const error = await openSecrets(join(keylessFolder({ [name]: text }), name)).read(['password']);
  expect([error.code, error.position?.line]).toEqual(['secrets_invalid', line]);
  expect(error.message).toContain(message);
  expect(error.stack + JSON.stringify(error)).not.toContain('hush');
});

test('a damaged file gives its true values or a clear error', async () => {
  const { file } = await fixture();
  const text = readFileSync(file, 'utf8');
  const junk = fc.string({ unit: fc.constantFrom(...'aZ0 \n:-[]{},#&*!|"='), maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(fc.nat(text.length), fc.nat(3), junk, async (at, removed, added) => {
      writeFileSync(file, text.slice(0, at) + added + text.slice(at + removed));
      const result = await openSecrets(file).read(['db', 'password']);
      if (result !== 'hunter2') expect(result.code).toMatch(/^secret(s_invalid|_locked|_missing)$/);
    }),
    { ...seeded, numRuns: 200 },
  );
});

test('a damaged data key is not taken for a missing key', async () => {
  const { file } = await fixture();
  edit(file, (text) => text.replace('YWdl', 'AAAA'));
  expect(await openSecrets(file).read()).toMatchObject({
    code: 'secrets_invalid',
    message: expect.stringContaining('data key'),
  });
});

test('the value parser gives the true bytes or nothing', () => {
  const key = Buffer.alloc(32, 1);
  fc.assert(
    fc.property(
      fc.string({ unit: 'binary' }),
      fc.nat(),
      fc.nat(30),
      fc.string({ maxLength: 4 }),
      (text, place, removed, added) => {
        const stored = encryptValue(text, key, 'a:');
        expect(decryptValue(stored, key, 'a:').value).toBe(text);
        expect(decryptValue(stored, key, 'b:')).toBeUndefined();
        const at = place % stored.length;
        expect([text, undefined]).toContain(
          decryptValue(stored.slice(0, at) + added + stored.slice(at + removed), key, 'a:')?.value,
        );
      },
    ),
    seeded,
  );
  const shortTag = encryptValue('x', key, 'a:').replace(/(tag:.{16})[^,]*/, '$1');
  expect(decryptValue(shortTag, key, 'a:')).toBeUndefined();
  for (const type of ['int', 'float', 'bool', 'other'])
    expect(decryptValue(encryptValue('007', key, 'a:', type), key, 'a:')).toBeUndefined();
});

test('every float survives being spelled without an exponent', () => {
  const key = Buffer.alloc(32, 1);
  fc.assert(
    fc.property(fc.double(), (value) => {
      expect(decryptValue(encryptValue(sopsText(value), key, '', 'float'), key, '').value).toBe(value);
    }),
    seeded,
  );
});
