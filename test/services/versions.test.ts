import { expect, test } from 'vitest';
import { codes, tracedInfra } from '../workflows/support.js';

function versioned() {
  const infra = tracedInfra(['a'], { server: { taskservs: ['app'] } });
  const publish = (version, script = '') =>
    infra.write({
      'library/taskservs/app/package.yaml': { version },
      'library/taskservs/app/default/install.sh': `echo software_version=9.${version} >>"$PROVISIONING_OUTPUT"\n${script}`,
    });
  const versions = async () => {
    const { exitCode, items } = await infra.json('versions --exit-code');
    return { exitCode, ...items[0] };
  };
  return { infra, publish, versions };
}

test('versions shows each kind of drift', async () => {
  const { infra, publish, versions } = versioned();
  publish('1.2.0');
  expect(await versions()).toMatchObject({ exitCode: 3, installed: null, status: 'missing' });
  await infra.ok('apply');
  expect((await infra.run('versions --exit-code')).stdout).toMatch(/^a +app +1.2.0 +1.2.0 +1.2.0 +9.1.2.0 +current$/m);

  infra.edit(({ servers }) => (servers[0].taskservs = [{ name: 'app', version: '^1.0.0' }]));
  publish('1.10.0');
  expect(await versions()).toMatchObject({ exitCode: 3, wanted: '^1.0.0', library: '1.10.0', status: 'outdated' });
  publish('2.0.0');
  expect(await versions()).toMatchObject({ exitCode: 3, installed: '1.2.0', status: 'unsatisfied' });
  infra.edit(({ servers }) => (servers[0].taskservs = []));
  expect((await infra.ok('versions app')).items).toMatchObject([
    { installed: '1.2.0', wanted: null, status: 'unwanted' },
  ]);
  expect(codes(await infra.json('versions ap'))).toEqual(['no_match']);
});

test('a downgrade needs its flag, but undoing a failed upgrade does not', async () => {
  const { infra, publish, versions } = versioned();
  publish('1.2.0');
  await infra.ok('apply');
  for (const version of ['2.0.0', '2.0.1']) {
    publish(version, 'exit 1');
    expect(codes(await infra.json('apply'))).toEqual(['script_failed']);
  }
  expect(await versions()).toMatchObject({ installed: '1.2.0', status: 'unfinished' });
  publish('1.1.0');
  expect(codes(await infra.json('apply'))).toEqual(['downgrade']);
  publish('1.2.0');
  await infra.ok('apply');
  expect(await versions()).toMatchObject({ exitCode: 0, status: 'current' });

  publish('1.1.0');
  expect(codes(await infra.json('plan'))).toEqual(['downgrade']);
  expect(await versions()).toMatchObject({ exitCode: 3, installed: '1.2.0', status: 'ahead' });
  await infra.apply('--allow-downgrade');
  expect(await versions()).toMatchObject({ exitCode: 0, installed: '1.1.0', software: '9.1.1.0' });
});
