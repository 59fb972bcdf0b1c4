// What a killed or frozen run leaves on a server, and what other runs make of it.
import { existsSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ring } from '../membership/ring.js';
import { filesBelow, testInfra, waitUntil } from '../support/infra.js';
import { gate, note, start, taskservFiles } from './support.js';

const STATE = '.local/state/provisioning';

const local = (taskservs, entries = Object.keys(taskservs), options = undefined) =>
  testInfra(
    {
      'settings.yaml': { name: 'shop', servers: [{ hostname: 'a', taskservs: entries }] },
      ...taskservFiles(taskservs),
    },
    options,
  );

async function killedWhileAdmitting(env) {
  const infra = ring(2, {
    files: { 'admit.sh': `${note('admit')}${gate()}echo id=JOIN-TOKEN >>"$PROVISIONING_OUTPUT"` },
  });
  const killed = start(infra, 'apply', { env });
  await waitUntil(() => infra.readOn('n1', 'ran'));
  await killed.kill('SIGKILL');
  writeFileSync(infra.on('n1', 'go'), '');
  const jobs = () => Object.keys(filesBelow(infra.on('n1', STATE))).filter((path) => path.includes('/job.'));
  expect(jobs()).not.toEqual([]);
  return { infra, jobs };
}

test('the next run removes the job folder of a killed one', async () => {
  const { infra, jobs } = await killedWhileAdmitting({});
  await infra.unplanned('apply --lock-timeout 1m');
  expect(jobs()).toEqual([]);
});

test('the server removes the job folder of a killed run by itself', async () => {
  const { infra } = await killedWhileAdmitting({ PROVISIONING_LEASE: '2s' });
  const left = Object.keys(filesBelow(infra.on('n1', STATE))).find((path) => path.includes('/job.'));
  await waitUntil(() => !existsSync(infra.on('n1', `${STATE}/${left.replace(/(job\.[^/]+).*/, '$1')}`)));
});

test('a run that lost its lease and finds other records stops', async () => {
  const script = (name) =>
    `${note(`${name}$VAR_V`)}[ ${name}$VAR_V != twoA ] || { ${gate()} }\necho "$VAR_V" >"$HOME/${name}"`;
  const names = ['one', 'two', 'three'];
  const infra = local(
    Object.fromEntries(names.map((name) => [name, script(name)])),
    names.map((name) => ({ name, vars: { v: '${{ env.V }}' } })),
  );
  const frozen = start(infra, 'apply', { env: { V: 'A', PROVISIONING_LEASE: '2s' } });
  await waitUntil(() => infra.readOn('a', 'ran')?.includes('twoA'));
  void frozen.kill('SIGSTOP');
  const other = start(infra, 'apply --lock-timeout 1m', { env: { V: 'B' } });
  await other.said('reattached');
  writeFileSync(infra.on('a', 'go'), '');
  expect((await other.done).exitCode).toBe(0);

  expect(await frozen.kill('SIGCONT')).toMatchObject({ exitCode: 1, errors: [{ code: 'overtaken' }] });
  expect(names.map((name) => infra.readOn('a', name))).toEqual(['B\n', 'B\n', 'B\n']);
});

test('after a second Ctrl-C the lock is free, and the next run finishes the job', async () => {
  const infra = local({
    slow: `[ ! -e "$HOME/ran" ] || exit 0\ntrap '${note('term').trim()}' TERM\n${note('begin')}while :; do sleep 1 || :; done`,
  });
  const interrupted = start(infra, 'apply');
  await waitUntil(() => infra.readOn('a', 'ran'));
  void interrupted.kill('SIGINT');
  await waitUntil(() => infra.readOn('a', 'ran').includes('term'));
  expect((await interrupted.kill('SIGINT')).exitCode).toBe(130);
  expect(await infra.unplanned('apply')).toMatchObject({ exitCode: 0, statuses: { 'taskserv/slow/a': 'changed' } });
});

test('a run that waits for a lock lets go of the later ones', async () => {
  const servers = ['a', 'b'].map((hostname) => ({ hostname, taskservs: ['slow'], clusters: ['ring'] }));
  const infra = ring(2);
  infra.edit((settings) => (settings.servers = servers));
  infra.write(taskservFiles({ slow: 'true' }));
  // Servers that do not exist yet cannot be locked up front, so each run gets whichever it reaches first.
  for (let round = 0; round < 3; round++) {
    const runs = await Promise.all([1, 2, 3].map(() => infra.unplanned('apply --lock-timeout 2m')));
    for (const { exitCode, all } of runs) expect(exitCode, all).toBe(0);
    expect(infra.news(/^(bootstrap|admit)/)).toEqual(['bootstrap a', 'admit b on a']);
    await infra.ok('server delete --all --yes');
  }
});

test('outputs of very many lines can be read back', async () => {
  const name = 'a-package-with-a-name-as-long-as-people-give-them';
  const infra = local({ [name]: '{ echo "k<<E"; yes "" | head -n 900000; echo E; } >>"$PROVISIONING_OUTPUT"' });
  await infra.apply();
  await infra.ok('plan --exit-code');
});

test('damaged outputs are never passed on, and apply writes them anew', async () => {
  const infra = local({ db: 'echo port=54321 >>"$PROVISIONING_OUTPUT"', app: 'echo "$VAR_PORT" >"$HOME/port"' }, [
    'db',
    { name: 'app', vars: { port: '${{ servers.a.taskservs.db.outputs.port }}' } },
  ]);
  await infra.apply();
  truncateSync(infra.on('a', `${STATE}/shop/a/taskserv.db/outputs`), 8);
  for (const command of ['output servers.a.taskservs.db.outputs.port', 'taskserv install app'])
    expect((await infra.json(command)).errors).toMatchObject([{ code: 'damaged_record' }]);
  expect((await infra.apply()).changed).toEqual(['taskserv/db/a']);
  expect(infra.readOn('a', 'port')).toBe('54321\n');
});

test('an output that contains a secret stays masked in a run that never reads the secret', async () => {
  const password = 'SECRET-password';
  const infra = local(
    {
      db: {
        'install.sh': 'echo "url=db://app:$VAR_PASSWORD@db" >>"$PROVISIONING_OUTPUT"',
        'package.yaml': { vars: { password: { secret: true } } },
      },
      app: 'echo "using $VAR_URL, so ${VAR_URL#db://app:}"',
    },
    [
      { name: 'db', vars: { password: '${{ env.PASSWORD }}' } },
      { name: 'app', vars: { url: '${{ servers.a.taskservs.db.outputs.url }}' } },
    ],
  );
  await infra.apply('', { env: { PASSWORD: password } });
  const env = { PASSWORD: 'another' };
  const { all } = await infra.ok('taskserv install app --force', { env });
  expect(all).toContain('using ***, so ***@db');
  expect((await infra.ok('output', { env })).outputs.servers.a.taskservs.db.outputs.url).toBe('***');
  expect((await infra.json('output servers.a.taskservs.db.outputs.url', { env })).errors[0].code).toBe('secret_output');
  expect(JSON.stringify(filesBelow(`${infra.folder}/.provisioning/runs`))).not.toContain(password);
});

test('what a server sends grows linearly with its packages', async () => {
  const sentFor = async (count) => {
    const names = Array.from({ length: count }, (_, index) => `p${index}`);
    const infra = local(Object.fromEntries(names.map((name) => [name, 'echo a=b >>"$PROVISIONING_OUTPUT"'])));
    await infra.ok('server create');
    const { pid } = JSON.parse(infra.read('.provisioning/local/a/run/1.json'));
    const sent = () => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]);
    const before = sent();
    await infra.unplanned('apply');
    return sent() - before;
  };
  expect((await sentFor(40)) / (await sentFor(10))).toBeLessThan(5);
});
