import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, testInfra } from '../support/infra.js';
import { describeReleases, runReleased, startReleased } from '../support/released.js';

/**
 * A cluster on local servers, whose founder makes up an id that every newcomer is given. Its scripts note what they do
 * in the operator's home folder, and an install fails while that has a file `fail-HOST`.
 * It uses only what the first release understands, so it shares nothing with the tests of membership.
 */
function ring(hostnames) {
  const infra = testInfra({ 'settings.yaml': { name: 'members', servers: hostnames.map(member) } });
  const trace = join(infra.home, 'trace');
  const note = (words) => `echo "${words}" >>'${trace}'`;
  infra.write({
    'library/clusters/ring/package.yaml': { version: '1.0.0', health: [{ command: 'test -s ~/id', timeout: '1s' }] },
    'library/clusters/ring/default/install.sh': `${note('install $PROVISIONING_HOSTNAME')}
if [ "$PROVISIONING_BOOTSTRAP" = 1 ] && [ ! -e ~/id ]; then echo "ring-$$" >~/id; fi
if [ -n "$JOIN_ID" ]; then echo "$JOIN_ID" >~/id; fi
test ! -e '${infra.home}'/fail-$PROVISIONING_HOSTNAME`,
    'library/clusters/ring/default/probe.sh': 'test -e ~/id',
    'library/clusters/ring/default/admit.sh': `${note('admit $PROVISIONING_MEMBER_HOSTNAME')}
echo "id=$(cat ~/id)" >>"$PROVISIONING_OUTPUT"`,
    'library/clusters/ring/default/evict.sh': note('evict $PROVISIONING_MEMBER_HOSTNAME'),
    'library/clusters/ring/default/uninstall.sh': 'rm ~/id',
  });
  return {
    ...infra,
    idsOn: (...members) => members.map((hostname) => infra.readOn(hostname, 'id')),
    /** What the scripts have noted since the last call. */
    news() {
      const lines = linesOf(trace);
      rmSync(trace, { force: true });
      return lines;
    },
  };
}

const member = (hostname) => ({ hostname, clusters: ['ring'] });

describeReleases([], 'a cluster with admit.sh', (release) => {
  /** Applies with the release, while the install on one member fails. */
  async function failOn(infra, hostname) {
    const flag = join(infra.home, `fail-${hostname}`);
    writeFileSync(flag, '');
    expect((await startReleased(release, infra, 'apply')).exitCode).toBe(1);
    rmSync(flag);
    expect(infra.news()).toContain(`install ${hostname}`);
  }

  test('stays as it is, and then grows, loses its founder and has a member replaced', async () => {
    const infra = ring(['a', 'b', 'c']);
    await runReleased(release, infra, 'apply');
    const [id] = infra.idsOn('a');
    expect(id).toMatch(/^ring-/);
    infra.news();

    await infra.ok('plan --exit-code');
    expect((await infra.apply()).changed).toEqual([]);
    await infra.ok('cluster status');
    expect(infra.news()).toEqual([]);

    infra.edit((settings) => settings.servers.push(member('d')));
    await infra.apply();
    expect(infra.news()).toEqual(['admit d', 'install d']);

    infra.edit((settings) => (settings.servers[0].state = 'absent'));
    await infra.apply();
    expect(infra.news()).toEqual(['evict a']);

    await infra.ok('server replace b --yes');
    expect(infra.news()).toEqual(['evict b', 'admit b', 'install b']);
    expect(infra.idsOn('a', 'b', 'c', 'd')).toEqual([undefined, id, id, id]);
    await infra.ok('plan --exit-code');
  });

  test.each([
    ['bootstrap', 'a', ['install a', 'admit b', 'install b']],
    ['join', 'b', ['admit b', 'install b']],
  ])('finishes a %s that had failed', async (_, hostname, expected) => {
    const infra = ring(['a', 'b']);
    await failOn(infra, hostname);
    const [id] = infra.idsOn('a');
    expect(id).toMatch(/^ring-/);

    await infra.apply();
    expect(infra.news()).toEqual(expected);
    expect(infra.idsOn('a', 'b')).toEqual([id, id]);
  });
});
