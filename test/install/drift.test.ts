import { appendFileSync, chmodSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { filesBelow, linesOf, testInfra } from '../support/infra.js';

const ID = 'taskserv/app/a';
const INSTALL = `echo ran >>"$HOME/runs"
rm -rf "$HOME/site" && mkdir "$HOME/site" && echo hello >"$HOME/site/odd \\\\ name -> é.html"
printf 'port 80\\nlogin %s\\nlast line\\n' "$VAR_PASSWORD" >"$HOME/app.conf" && chmod 640 "$HOME/app.conf"
echo 'allow 22' >"$HOME/rules"
rm -f "$HOME/sick"
printf '%s\\n' "$HOME/app.conf" "$HOME/site" 'command its rules: cat "$HOME/rules"' >>"$PROVISIONING_WATCH"`;

function watched(install = INSTALL, settings = {}) {
  return testInfra({
    'settings.yaml': {
      name: 'drift',
      servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { password: 'correct-horse' } }] }],
      ...settings,
    },
    'library/taskservs/app/package.yaml': {
      vars: { password: { type: 'string', secret: true } },
      health: [{ command: '! test -e "$HOME/sick"', timeout: '1s', interval: '50ms' }],
    },
    'library/taskservs/app/default/install.sh': install,
  });
}

test('--verify names each kind of drift, changes nothing, and apply repairs it', async () => {
  const infra = watched();
  await infra.apply();
  expect((await infra.ok('plan --verify --exit-code')).statuses[ID]).toBe('unchanged');
  const good = filesBelow(infra.on('a', 'site'));

  const damages = {
    'app.conf was edited': () => writeFileSync(infra.on('a', 'app.conf'), 'port 81\nlogin correct-horse\nlast line\n'),
    'app.conf is missing': () => rmSync(infra.on('a', 'app.conf')),
    'app.conf has the mode -rw-rw-rw-, not -rw-r-----': () => chmodSync(infra.on('a', 'app.conf'), 0o666),
    'site/shell.php was added': () => writeFileSync(infra.on('a', 'site/shell.php'), ''),
    'é.html was edited': () => writeFileSync(infra.on('a', 'site/odd \\ name -> é.html'), 'HELLO\n'),
    'its rules changed': () => appendFileSync(infra.on('a', 'rules'), 'allow 5432\n'),
    'health check "! test -e "$HOME/sick"" fails': () => writeFileSync(infra.on('a', 'sick'), ''),
  };
  for (const [reason, damage] of Object.entries(damages)) {
    damage();
    const applied = await infra.apply('--verify');
    expect(applied.plan.step[ID]).toMatchObject({ action: 'update', reason: expect.stringContaining(reason) });
    expect(applied.warnings).toBeUndefined();
  }
  expect(linesOf(infra.on('a', 'runs'))).toHaveLength(8);
  expect(filesBelow(infra.on('a', 'site'))).toEqual(good);
  expect((await infra.ok('plan --verify --exit-code')).statuses[ID]).toBe('unchanged');
});

test('drift is put down to its own package, also among more paths than one command line takes', async () => {
  const install = `mkdir -p "$HOME/$PROVISIONING_NAME"; cd "$HOME/$PROVISIONING_NAME"
for number in $(seq 300); do echo good >"$number ${'*'.repeat(200)}"; done
printf '%s\\n' "$PWD"/* >>"$PROVISIONING_WATCH"`;
  const names = ['first', 'second', 'third'];
  const infra = testInfra({
    'settings.yaml': { name: 'demo', servers: [{ hostname: 'a', taskservs: names }] },
    ...Object.fromEntries(names.map((name) => [`library/taskservs/${name}/default/install.sh`, install])),
  });
  await infra.apply();
  await infra.ok('status --exit-code');
  for (const name of ['first', 'third']) writeFileSync(infra.on('a', `${name}/7 ${'*'.repeat(200)}`), 'evil\n');
  const { installs } = await infra.ok('status');
  expect(installs.map(({ drift }) => drift)).toEqual([
    [expect.stringMatching(/first\/7 \*+ was edited/)],
    [],
    [expect.stringMatching(/third\/7 \*+ was edited/)],
  ]);
});

test('the settings can ask for it, --no-verify turns it off, and --diff hides secrets of any origin', async () => {
  const infra = watched(INSTALL, { verify: true });
  await infra.apply();
  const key = 'b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ';
  writeFileSync(infra.on('a', 'app.conf'), `port 81\nlogin correct-horse\npassword = typed-by-hand\n${key}\n`);
  appendFileSync(infra.on('a', 'rules'), 'allow 5432\n');
  const before = filesBelow(infra.on('a'));

  expect((await infra.ok('plan --no-verify')).statuses[ID]).toBe('unchanged');
  const plan = await infra.json('plan --diff --exit-code');
  expect(plan.exitCode).toBe(3);
  expect(plan.step[ID].diff).toMatch(/^-port 80\n\+port 81$[^]*^\+allow 5432$/m);
  for (const secret of ['correct-horse', 'typed-by-hand', key]) expect(plan.all).not.toContain(secret);
  expect(filesBelow(infra.on('a'))).toEqual(before);

  expect((await infra.ok('taskserv install app')).statuses[ID]).toBe('changed');
  expect(infra.readOn('a', 'rules')).toBe('allow 22\n');
});

test('a script that leaves the damage as it is does not pass for a repair', async () => {
  const infra = watched('[ -e "$HOME/f" ] || echo good >"$HOME/f"\necho "$HOME/f" >>"$PROVISIONING_WATCH"');
  await infra.apply();
  writeFileSync(infra.on('a', 'f'), 'bad\n');
  expect((await infra.apply('--verify')).warnings).toEqual([expect.stringMatching(/counts as wanted: .*f was edited/)]);
});

test('an install whose check has failed gets its script again', async () => {
  const infra = watched('if [ -e "$HOME/tried" ]; then rm "$HOME/sick"; else touch "$HOME/sick" "$HOME/tried"; fi');
  expect((await infra.json('apply')).exitCode).toBe(1);
  await infra.apply('--verify');
});

test('a relative path fails the install, and is named', async () => {
  const infra = watched('echo etc/app.conf >>"$PROVISIONING_WATCH"');
  const { errors, all } = await infra.json('apply');
  expect(errors).toMatchObject([{ code: 'invalid_output', message: expect.stringContaining('$PROVISIONING_WATCH') }]);
  expect(all).toContain('etc/app.conf');
});

test.each(['shared/debian.sh', 'shared/system'])('put_file of %s watches what it writes', async (helpers) => {
  const load = helpers.endsWith('.sh') ? helpers : `${helpers}/all.sh`;
  const infra = watched(`. ./${load}\necho good | put_file - "$HOME/f" 644 "$(id -u):$(id -g)"`);
  infra.write({ 'library/taskservs/app/package.yaml': { include: [helpers] } });
  await infra.apply();
  writeFileSync(infra.on('a', 'f'), 'bad\n');
  await infra.apply('--verify');
  expect(infra.readOn('a', 'f')).toBe('good\n');
});
