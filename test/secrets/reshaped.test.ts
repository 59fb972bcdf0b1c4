// The tool cuts, converts and escapes values before it shows them. None of that may bring a secret past the masking.
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { validate } from '../../dist/index.js';
import { filesBelow, testInfra } from '../support/infra.js';
import { writeSopsFile } from '../support/sops.js';

/** An infra whose package `app` gets each of the secrets as the variable of the same name. */
async function infraWith(secrets, files, settings = {}) {
  const env = {};
  const vars = Object.fromEntries(Object.keys(secrets).map((name) => [name, `\${{ secrets.${name} }}`]));
  const infra = testInfra(
    {
      'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars }], ...settings }] },
      'library/taskservs/app/default/install.sh': 'true',
      ...files,
    },
    { env },
  );
  env.SOPS_AGE_KEY = await writeSopsFile(join(infra.folder, 'secrets.sops.yaml'), secrets);
  return infra;
}

test('a secret that its schema refuses is not cut, converted or guessed at', async () => {
  const long = `ZQ${'0123456789ZQ'.repeat(10)}`;
  const cases = {
    map: [long, { type: 'object' }],
    list: [`${long}!`, { type: 'array' }],
    pattern: [`${long}?`, { type: 'string', pattern: '^a$', patternErrorMessage: 'an a' }],
    escaped: ['ZQ"\\'.repeat(18), { type: 'object' }],
    number: ['0077.50', { type: 'integer' }],
    choice: ['productiom', { enum: ['production', 'staging'] }],
  };
  const column = (index) => Object.fromEntries(Object.entries(cases).map(([name, pair]) => [name, pair[index]]));
  const infra = await infraWith(column(0), { 'library/taskservs/app/package.yaml': { vars: column(1) } });

  const { errors, all } = await infra.json('validate');
  expect(errors.map(({ code }) => code)).toEqual(Object.keys(cases).map(() => 'invalid_value'));
  for (const text of [all, (await infra.run('validate --debug')).all]) {
    expect(text).not.toMatch(/ZQ|0123456789|77\.5|productiom|Did you mean/);
    expect(text).toContain('vars.map must be a map, not a text of over 80 characters');
  }
});

test('a secret that a template or a script has converted, escaped or coloured stays masked', async () => {
  const filters = ['upper', 'lower', 'tojson', 'escape', 'quote', 'string | upper | tojson', 'pprint'];
  const template = [...filters.map((filter) => `{{ vars.token | ${filter} }}`), '{{ vars }}', '{{ vars.pin }}', ''];
  const infra = await infraWith(
    { token: `Zq<'Zq&"Zq/\\Zq`, pin: '0087654321' },
    {
      'library/taskservs/app/package.yaml': { vars: { token: { type: 'string' }, pin: { type: 'integer' } } },
      'library/taskservs/app/default/forms.j2': template.join('\n'),
      'library/taskservs/app/default/install.sh': `cat forms; printf '%s\\n' "$VAR_TOKEN" | grep --color=always '[q&]'; exit 1`,
    },
    { clean_created_clusters: false },
  );

  const planned = await infra.run('plan --diff');
  const applied = await infra.run('apply --verbose');
  expect(applied.stderr.match(/^\[taskserv\/app\/a\] \| .*\*\*\*/gm)).toHaveLength(template.length);
  const stored = ['runs', 'created'].map((name) => filesBelow(join(infra.folder, '.provisioning', name)));
  for (const text of [planned.all, applied.all, (await infra.run('logs')).all, ...stored.flatMap(Object.values)])
    expect(text).not.toMatch(/zq|87654321/i);
});

test('a quoted line of the settings hides its secret, and the caret still points at the mistake', async () => {
  const password = `ZQ''${'long'.repeat(60)}ZQ`;
  const infra = testInfra({
    'settings.yaml': `name: shop\nservers:\n  - { hostname: a, sudo_password: '${password}', mistake: 1 }\n`,
  });
  const { all } = await infra.run('validate');
  const [line, caret] = all.split('\n').filter((each) => each.includes('│'));
  expect(line).toContain("sudo_password: '***', mistake: 1");
  expect(caret.indexOf('^')).toBe(line.indexOf('mistake'));

  const refusal = await validate({ infra: infra.folder }).catch((error) => error);
  expect(refusal.errors[0].position.column).toBe(infra.read('settings.yaml').split('\n')[2].indexOf('mistake') + 1);
  expect(inspect(refusal, { depth: null })).not.toContain('ZQ');
});
