import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateX25519Identity, identityToRecipient } from 'age-encryption';
import { execa } from 'execa';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Draft } from '../../src/config/secrets/sops/draft.js';
import { readSopsFile } from '../../src/config/secrets/sops/file.js';
import { Identities } from '../../src/config/secrets/sops/identities.js';
import { withValue } from '../../src/config/secrets/sops/set.js';
import { findDataKey } from '../../src/config/secrets/sops/unlock.js';
import { linesOf, testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { keylessFolder } from './support.js';

const SETTINGS = { 'settings.yaml': { name: 'shop' } };

async function newKey() {
  const key = await generateX25519Identity();
  return { env: { SOPS_AGE_KEY: key }, recipient: await identityToRecipient(key) };
}

const sops = (cwd, env, ...args) =>
  execa('sops', args, { cwd, env: { ...env, SOPS_DISABLE_VERSION_CHECK: '1' }, stripFinalNewline: false });

const changedLines = (before, after) => after.split('\n').filter((line) => !before.split('\n').includes(line));

test('with no key and no other program, a secret is made, set, read and used', async () => {
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { db: '${{ secrets.db }}' } }] }],
    },
    'library/taskservs/app/default/install.sh': 'echo "$VAR_DB" >~/db',
  });
  const alone = { env: { PATH: '' } };
  expect((await infra.run('secrets init', alone)).stdout).toContain('Keep a copy');
  expect(statSync(join(infra.home, '.config/sops/age/keys.txt')).mode & 0o777).toBe(0o600);
  const { all } = await infra.ok('secrets generate db.password', alone);
  await infra.ok('secrets set db.pin', { ...alone, input: '0123\r\n' });
  expect(await infra.ok('secrets generate db.password')).toMatchObject({ changed: false });
  const { stdout: password } = await infra.run('secrets get db.password', alone);
  expect(password).toMatch(/^\w{32}$/);
  expect(all + infra.read('secrets.sops.yaml')).not.toContain(password);
  await infra.apply();
  expect(JSON.parse(infra.readOn('a', 'db'))).toEqual({ password, pin: '0123' });

  const before = infra.read('secrets.sops.yaml');
  for (const [line, options, cause] of [
    ['secrets init', {}, 'exists already'],
    ['secrets set db.pin', { input: '\n' }, 'is empty'],
    ['secrets set db', { input: 'a' }, 'holds other secrets'],
    ['secrets set db.pin.deeper', { input: 'a' }, 'is a value'],
    ['secrets set db.pin', { input: Buffer.from([0xc3, 0x28]) }, 'not text'],
    ['secrets edit', { env: { EDITOR: 'echo "a: [" >>' } }, 'cannot be read as YAML'],
    ['secrets edit', { env: { EDITOR: 'echo "80: a" >>' } }, 'needs quotes'],
    ['secrets edit', { env: { EDITOR: 'echo "a: !!binary aGk=" >>' } }, 'has a tag'],
    ['secrets set a --file a.ini', { input: 'a' }, 'must end in'],
    ['secrets edit', { env: { EDITOR: 'false' } }, 'nothing was changed'],
    ['secrets recipients add age1nonsense', {}, 'not a public age key'],
  ]) {
    const { exitCode, errors } = await infra.json(line, options);
    expect([exitCode > 0, errors[0]?.message], line).toEqual([true, expect.stringContaining(cause)]);
  }
  expect(infra.read('secrets.sops.yaml')).toBe(before);
});

test('a command gives a secret only when it is needed, once, and masked', async () => {
  const prints = (name) => ['sh', '-c', `echo ${name} >>calls; echo "the-$0"`, 'value; $(id)'];
  const taskservs = [{ name: 'app', vars: { word: '${{ secrets.used }}' } }];
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      secrets: { commands: { used: prints('used'), unused: prints('unused') } },
      servers: ['a', 'b'].map((hostname) => ({ hostname, taskservs })),
    },
    'library/taskservs/app/default/install.sh': 'echo "$VAR_WORD" | tee ~/word',
  });
  await infra.ok('apply --check');
  const { all } = await infra.unplanned('apply');
  expect([infra.readOn('b', 'word'), linesOf(join(infra.folder, 'calls'))]).toEqual(['the-value; $(id)\n', ['used']]);
  expect(all).not.toContain('the-value');

  infra.edit((settings) => (settings.secrets.commands.used = ['sh', '-c', 'echo sign in first >&2; exit 1']));
  expect((await infra.json('apply')).errors[0]).toMatchObject({
    code: 'secret_command_failed',
    details: ['sign in first'],
  });
});

describeWith(['sops'], 'beside the real sops', () => {
  test.each(['yaml', 'json', 'env'])('each reads what the other writes, as %s, and the rest stays', async (ending) => {
    const { env, recipient } = await newKey();
    const folder = keylessFolder();
    vi.stubEnv('SOPS_AGE_KEY', env.SOPS_AGE_KEY);
    const file = join(folder, `s.${ending}`);
    const awkward = [
      'no',
      '0123',
      '1e3',
      'null',
      'true',
      '12',
      '2026-01-01',
      'a: b',
      '# c',
      ' d ',
      'e\nf\n',
      'g\n\n',
      '"\'',
      'h\r\ni',
    ];
    const text = fc.oneof(fc.constantFrom(...awkward), fc.string({ unit: 'binary', minLength: 1 }));
    const values = fc
      .sample(text, { seed: 23, numRuns: 60 })
      .filter((each) => ending !== 'env' || !each.includes('\\n'));
    const pathOf = (index) =>
      ending === 'env' || index % 3 === 0 ? [`k${index % 25}`] : [`m${index % 4}`, 'in', `${index % 7}`];
    const expected = {};
    writeFileSync(file, (await Draft.create(file, [recipient], {})).encrypt());

    for (const [index, value] of values.entries()) {
      const path = pathOf(index);
      path.slice(0, -1).reduce((map, key) => (map[key] ??= {}), expected)[path.at(-1)] = value;
      if (index % 10 === 5) {
        await sops(folder, env, 'set', file, path.map((key) => `["${key}"]`).join(''), JSON.stringify(value));
        continue;
      }
      const stored = readSopsFile(file);
      const draft = Draft.open(stored, (await findDataKey(stored, new Identities({ mask() {} }))).dataKey);
      draft.text = withValue(draft.text, draft.format, path, value);
      writeFileSync(file, draft.encrypt());
      const fresh = (readFileSync(file, 'utf8').match(/ENC\[.*?\]/g) ?? []).filter(
        (each) => !stored.text.includes(each),
      );
      expect(fresh.length, 'the value and the MAC').toBeLessThanOrEqual(2);
    }
    expect(JSON.parse((await sops(folder, env, 'decrypt', '--output-type', 'json', file)).stdout)).toEqual(expected);
  });

  test('an edit keeps comments, types and lines, in memory; a removed recipient is locked out', async () => {
    const [own, other] = [await newKey(), await newKey()];
    const plain = `# top
db:
    # about the port
    port: 5432
    ratio: 1.5
    key: |
        line one
        line two
    hosts:
        # first
        - a
        - name: b
          "on": true
note_unencrypted: in the clear
`;
    const rules = [
      { path_regex: 'other', age: other.recipient },
      { path_regex: '^secrets\\.', age: `${own.recipient},\n ${other.recipient}` },
    ];
    const infra = testInfra(
      { ...SETTINGS, '.sops.yaml': { creation_rules: rules }, 'secrets.sops.yaml': plain },
      { env: own.env },
    );
    const read = () => infra.read('secrets.sops.yaml');
    const decrypt = ({ env }) => sops(infra.folder, env, 'decrypt', 'secrets.sops.yaml');
    await sops(infra.folder, own.env, 'encrypt', '--in-place', 'secrets.sops.yaml');
    const before = read();

    infra.write({
      'editor.sh': 'echo "$1" >place; cp "$1" seen; sed -i "s/^    port: 5432/    # new\\n    port: 5433/" "$1"',
    });
    await infra.ok('secrets edit', { env: { EDITOR: 'sh editor.sh' } });
    expect(infra.read('seen')).toBe(plain);
    expect([infra.read('place').startsWith('/dev/shm/'), existsSync(infra.read('place').trim())]).toEqual([
      true,
      false,
    ]);
    expect(changedLines(before, read()).filter((line) => !/lastmodified|mac:/.test(line))).toEqual([
      expect.stringMatching(/^ {4}#ENC.*type:comment\]$/),
      expect.stringMatching(/^ {4}port: ENC.*type:int\]$/),
    ]);
    const edited = plain.replace('    port: 5432', '    # new\n    port: 5433');
    expect((await decrypt(other)).stdout).toBe(edited);

    const shared = read();
    expect((await infra.json(`secrets recipients remove ${own.recipient}`)).exitCode).toBe(2);
    expect((await infra.ok(`secrets recipients remove ${other.recipient}`)).warnings).toHaveLength(1);
    expect(
      read()
        .match(/ENC\[.*?\]/g)
        .filter((each) => shared.includes(each)),
    ).toEqual([]);
    expect((await decrypt(own)).stdout).toBe(edited);
    await expect(decrypt(other)).rejects.toThrow();
    await infra.ok('secrets recipients sync');
    expect((await decrypt(other)).stdout).toBe(edited);
  });

  test('a new file follows its rule in .sops.yaml', async () => {
    const { env, recipient } = await newKey();
    const rule = { key_groups: [{ age: [recipient] }], encrypted_regex: '^password$', mac_only_encrypted: true };
    const infra = testInfra(
      { ...SETTINGS, '.sops.yaml': { creation_rules: [{ path_regex: 'cloud', kms: 'arn' }, rule] } },
      { env },
    );
    await infra.ok('secrets set db.password', { input: 'hidden' });
    expect((await infra.run('secrets set db.user', { input: '0123' })).stdout).toContain('in the clear');
    expect(infra.read('secrets.sops.yaml')).toMatch(/password: ENC[^]*user: "0123"/);
    expect((await sops(infra.folder, env, 'decrypt', 'secrets.sops.yaml')).stdout).toBe(
      'db:\n    password: hidden\n    user: "0123"\n',
    );
    expect((await infra.json('secrets init --file cloud.yaml')).errors[0].message).toContain(
      'only sops can follow kms',
    );
  });
});
