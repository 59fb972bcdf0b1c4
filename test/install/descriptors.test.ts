import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

describeWith(['sshd', 'prlimit'], 'with few file descriptors', () => {
  test('more servers than descriptors are installed, and then rolled, each script once', async () => {
    const sshd = await testSshd();
    const hostnames = Array.from({ length: 130 }, (_, index) => `s${index}`);
    const script = 'echo "$PROVISIONING_NAME $PROVISIONING_HOSTNAME" >>"$HOME/ran"';
    const infra = testInfra({
      'settings.yaml': {
        name: 'few',
        defaults_servers: { ...staticOn(sshd), taskservs: ['first'], clusters: ['second'] },
        servers: hostnames.map((hostname) => ({ hostname })),
      },
      'library/taskservs/first/default/install.sh': script,
      'library/clusters/second/default/install.sh': script,
    });
    const options = { prefix: ['prlimit', '--nofile=128:128'] };
    await infra.ok('apply', options);
    await infra.ok('cluster install --force --server s5 --server s69', options);
    const expected = [...hostnames.flatMap((name) => [`first ${name}`, `second ${name}`]), 'second s5', 'second s69'];
    expect(linesOf(join(sshd.home, 'ran')).sort()).toEqual(expected.sort());
  });

  test('looking for what is left over logs in to no server a second time, and still finds it', async () => {
    const sshd = await testSshd();
    const servers = Array.from({ length: 24 }, (_, index) => ({ hostname: `s${index}` }));
    const infra = testInfra({
      'settings.yaml': { name: 'few', defaults_servers: { ...staticOn(sshd), taskservs: ['old'] }, servers },
      'library/taskservs/old/default/install.sh': 'true',
    });
    const options = { prefix: ['prlimit', '--nofile=56:56'] };
    await infra.run('apply', options);
    expect(sshd.log().match(/Accepted publickey/g)).toHaveLength(24);
    infra.edit(({ defaults_servers }) => (defaults_servers.taskservs = []));
    const { steps } = await infra.json('apply', options);
    expect(steps.filter(({ action }) => action === 'delete')).toHaveLength(24);
  });
});
