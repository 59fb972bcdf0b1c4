import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { s3Needs, startS3 } from '../support/lab/s3.js';
import { describeWith } from '../support/programs.js';

const names = (numbers) => numbers.map((number) => `etcd-${number}`);
const servers = (numbers, vars = {}) =>
  numbers.map((number) => ({
    hostname: `etcd-${number}`,
    network_private_ip: `10.0.0.1${number}`,
    // The volume outlives the first member's server, so its successor finds stale data.
    ...(number === 1 && { storages: [{ name: 'data', size_gb: 1, mount_path: '/var/lib/etcd' }] }),
    // A newcomer gets in only once the others' firewalls know its address.
    taskservs: ['firewall'],
    clusters: [{ name: 'etcd', vars }],
  }));

describeWith([...labNeeds, ...s3Needs], 'the etcd cluster', () => {
  const infra = rehearsal({}, { debian: 13 });
  const etcdctl = (hostname, words) =>
    infra.sh(hostname, `. /etc/etcd/client.env; etcdctl --command-timeout 60s ${words}`);
  const mainPids = (numbers) =>
    Promise.all(names(numbers).map((name) => infra.sh(name, 'systemctl show --property MainPID --value etcd')));
  const fetched = (folder) =>
    readdirSync(join(infra.folder, folder), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name));

  async function roster(hostname) {
    const { header, members } = JSON.parse(await etcdctl(hostname, 'member list --write-out json'));
    const voters = members.filter(({ isLearner }) => !isLearner).map(({ name }) => name);
    return { clusterId: header.cluster_id, size: members.length, voters: voters.sort() };
  }

  /** Every one of them has the value, and knows exactly the others. Resolves to the cluster's id. */
  async function expectCluster(numbers) {
    const rosters = [];
    for (const name of names(numbers)) {
      // An election fails a read that is under way. A wrong value is never retried.
      const { value } = await until(`${name} to answer`, async () => ({ value: await etcdctl(name, 'get greeting') }));
      expect(value).toBe('greeting\nhello');
      rosters.push(await roster(name));
    }
    const { clusterId } = rosters[0];
    expect(rosters).toEqual(numbers.map(() => ({ clusterId, size: numbers.length, voters: names(numbers) })));
    return clusterId;
  }

  let firstCluster;

  test('three members take a write', async () => {
    const { all } = await infra.apply(servers([1, 2, 3]));
    expect(all).not.toContain('PRIVATE KEY');
    expect(await etcdctl('etcd-2', 'put greeting hello')).toBe('OK');
    firstCluster = await expectCluster([1, 2, 3]);
    expect(await infra.sh('etcd-1', `ss -Hltn sport != 22 | awk '{ print $4 }' | sort`)).toBe(
      '10.0.0.11:2379\n10.0.0.11:2380\n127.0.0.1:2379',
    );
    const keys = await Promise.all(
      names([1, 2, 3]).map((name) => infra.sh(name, 'sha256sum /var/lib/etcd/pki/member.key')),
    );
    expect(new Set(keys).size).toBe(3);
  });

  test('a client needs a certificate, which does not make it a peer', async () => {
    const request = await infra.sh(
      'etcd-3',
      'openssl req -new -newkey ed25519 -nodes -keyout /root/app.key -subj /CN=app',
    );
    writeFiles(infra.folder, { 'app.csr': request });
    await infra.succeed(['cluster', 'run', 'etcd', 'sign', '--file', 'app.csr', '--output', 'signed']);
    const certificate = readFileSync(fetched('signed').find((file) => file.endsWith('client.crt')));
    await infra.sh('etcd-3', 'cat >/root/app.crt', { input: certificate });

    const curl = async (words) =>
      (await infra.attempt('etcd-3', `curl -fsS --http1.1 --cacert /var/lib/etcd/pki/ca.crt ${words}/version`)).all;
    const [asApp, asMember] = ['/root/app', '/var/lib/etcd/pki/member'].map(
      (base) => `--cert ${base}.crt --key ${base}.key`,
    );
    expect(await curl(`${asApp} https://10.0.0.11:2379`)).toContain('etcdserver');
    expect(await curl(`${asMember} https://10.0.0.11:2380`)).toContain('etcdserver');
    expect(await curl('https://10.0.0.11:2379')).toMatch(/^curl: /);
    expect(await curl(`${asApp} https://10.0.0.11:2380`)).toMatch(/^curl: /);
  });

  test('grows to five, and restarts none of the three', async () => {
    const before = await mainPids([1, 2, 3]);
    await infra.apply(servers([1, 2, 3, 4, 5]));
    expect(await expectCluster([1, 2, 3, 4, 5])).toBe(firstCluster);
    expect(await mainPids([1, 2, 3])).toEqual(before);
  });

  test('the first member is killed, and its replacement joins the same cluster', async () => {
    await infra.lab.kill('demo', 'etcd-1');
    await infra.succeed(['server', 'replace', 'etcd-1', '--yes']);
    expect(await expectCluster([1, 2, 3, 4, 5])).toBe(firstCluster);
    expect(await infra.sh('etcd-1', 'ls /var/lib/etcd/replaced-*/data')).toBe('member');
  });

  test('shrinks to three', async () => {
    const leavers = servers([4, 5]).map((server) => ({ ...server, state: 'absent' }));
    await infra.apply([...servers([1, 2, 3]), ...leavers]);
    infra.declare(servers([1, 2, 3]));
    expect(await expectCluster([1, 2, 3])).toBe(firstCluster);
    expect((await infra.succeed(['output'])).all).toContain(
      '"https://10.0.0.11:2379,https://10.0.0.12:2379,https://10.0.0.13:2379"',
    );
  });

  test('restores a backup with one command, and refuses a damaged one', async () => {
    await infra.succeed(['cluster', 'run', 'etcd', 'backup', '--output', 'backups']);
    const [backup] = fetched('backups');
    await etcdctl('etcd-1', 'put later write');

    writeFiles(infra.folder, { 'damaged.db': readFileSync(backup).fill(1, 9000, 9100) });
    const refused = await infra.fail(['cluster', 'run', 'etcd', 'restore', '--all', '--file', 'damaged.db']);
    expect(refused.all).toContain('cannot be restored, and nothing was changed');
    expect(await expectCluster([1, 2, 3])).toBe(firstCluster);

    await etcdctl('etcd-1', 'put greeting mistake');
    await infra.succeed(['cluster', 'run', 'etcd', 'restore', '--all', '--file', backup]);
    expect(await expectCluster([1, 2, 3])).not.toBe(firstCluster);
    expect(await etcdctl('etcd-3', 'get later')).toBe('');
    await infra.succeed(['plan', '--verify', '--exit-code']);
  });

  test('refuses a change that would lose the quorum, even when told to allow it', async () => {
    const before = await mainPids([1, 2]);
    await infra.lab.kill('demo', 'etcd-3');
    const remove = ['cluster', 'uninstall', 'etcd', '--server', 'etcd-2', '--yes'];
    expect((await infra.fail(remove)).errors.map(({ code }) => code)).toContain('too_many_unavailable');
    expect((await infra.fail([...remove, '--max-unavailable', '2'])).all).toContain(
      'Removing etcd-2 would lose the quorum',
    );

    infra.declare(servers([1, 2, 3], { snapshot_count: 5000 }));
    const restart = ['cluster', 'install', 'etcd', '--server', 'etcd-2', '--max-unavailable', '2'];
    expect((await infra.fail(restart)).all).toContain('Restarting etcd on etcd-2 would lose the quorum');
    expect(await mainPids([1, 2])).toEqual(before);

    await infra.succeed(['server', 'start', 'etcd-3']);
    await expectCluster([1, 2, 3]);
  });

  test('rolls a new setting through the members', async () => {
    await infra.apply(servers([1, 2, 3], { snapshot_count: 5000 }));
    await expectCluster([1, 2, 3]);
    for (const name of names([1, 2, 3])) {
      expect(await infra.sh(name, 'journalctl --unit etcd --output cat')).toContain('"snapshot-count":5000');
    }
  });

  test('--verify finds damage done by hand, and repairs it on that member alone', async () => {
    const before = await mainPids([1, 3]);
    await infra.sh(
      'etcd-2',
      `sed -i '/^#/d; s/^ETCD_ADVERTISE_CLIENT_URLS=.*/&,https:\\/\\/10.0.0.12:9/' /etc/etcd/etcd.env
      systemctl restart etcd
      chmod 644 /var/lib/etcd/pki/ca.key
      rm /etc/etcd/client.env`,
    );
    await expect.poll(() => etcdctl('etcd-1', 'member list'), { timeout: 60_000 }).toContain('10.0.0.12:9');
    await infra.sh('etcd-2', 'echo damaged >/var/lib/etcd/pki/admin.key');

    const { plan, warnings } = await infra.succeed(['apply', '--verify', '--yes']);
    const repairs = plan.steps.filter(({ action }) => action !== 'none');
    expect(repairs.map(({ id }) => id)).toEqual(['cluster/etcd/etcd-2']);
    expect(repairs[0].reason).toContain('/etc/etcd/etcd.env was edited');
    expect(repairs[0].reason).toContain('/etc/etcd/client.env is missing');
    expect(repairs[0].reason).toContain('the mode or owner of /var/lib/etcd/pki/ca.key changed');
    expect(warnings).toBeUndefined();

    await expectCluster([1, 2, 3]);
    expect(await etcdctl('etcd-2', 'member list')).not.toContain('10.0.0.12:9');
    expect(await infra.sh('etcd-2', 'stat -c %a /var/lib/etcd/pki/ca.key')).toBe('600');
    expect(await mainPids([1, 3])).toEqual(before);
  });

  test("a replacement with another address gets through the others' firewalls", async () => {
    const [first, second, third] = servers([1, 2, 3], { snapshot_count: 5000 });
    infra.declare([first, second, { ...third, network_private_ip: '10.0.0.23' }]);
    await infra.succeed(['server', 'replace', 'etcd-3', '--yes']);
    await expectCluster([1, 2, 3]);
    expect(await etcdctl('etcd-1', 'member list')).toContain('https://10.0.0.23:2380');
  });

  test('comes back from one surviving member', async () => {
    await infra.lab.kill('demo', 'etcd-1');
    await infra.lab.kill('demo', 'etcd-3');
    await infra.succeed(['cluster', 'install', 'etcd', '--server', 'etcd-2', '--bootstrap', 'etcd-2', '--force']);
    await expectCluster([2]);
    await infra.succeed(['server', 'replace', 'etcd-1', 'etcd-3', '--yes']);
    await expectCluster([1, 2, 3]);
  });

  test('a second apply changes nothing', () => infra.expectSettled());

  let s3;
  const NEVER = '*-02-29 03:00';
  function applyWithBackups(members, schedule) {
    infra.settings.backups = { ...s3.settings, schedule };
    return infra.apply(members);
  }

  test('with the first member dead, the timer of the second saves, and the third adds no snapshot', async () => {
    s3 = await startS3(infra.lab);
    const [first, second, third] = servers([1, 2, 3], { snapshot_count: 5000 });
    await applyWithBackups([first, second, { ...third, network_private_ip: '10.0.0.23' }], NEVER);
    await infra.lab.kill('demo', 'etcd-1');
    await until('a write', () => etcdctl('etcd-2', 'put saved value'));
    // The lab's bridge may change its address with the loss of a server, which cuts the others off for a while.
    const reach = `curl -s --max-time 2 --output /dev/null ${s3.settings.repository.replace('s3:', '')} && echo yes`;
    for (const name of names([2, 3])) await until(`${name} to reach S3`, () => infra.sh(name, reach));
    // Each member's turn comes two minutes after the one before. So this is the timer's work for a round that began earlier.
    const round = `BACKUP_COMMAND=scheduled BACKUP_PLACE=cluster.etcd BACKUP_STARTED=${Math.floor(Date.now() / 1000) - 240}`;
    for (const name of names([2, 3]))
      await infra.sh(name, `cd -P /var/lib/provisioning-backups; ${round} sh lib/agent.sh`);
    const snapshots = JSON.parse((await s3.restic(['snapshots', '--json'])).stdout);
    expect(snapshots.map(({ hostname }) => hostname)).toEqual(['etcd-2']);
    expect((await infra.succeed(['backup', 'verify'])).all).toContain('TOTAL KEYS');
  });

  test('after the loss of all, other servers get the keys back, by a restore that is killed and run again', async () => {
    await infra.expectCleanDestroy();
    const members = servers([4, 5]).map((server) => ({ ...server, taskservs: [] }));
    await applyWithBackups(members, NEVER);
    await etcdctl('etcd-4', 'put meanwhile write');

    // A member that has missed a change of the others would start a cluster of its own.
    const ownList = '"$(cat current)"/library/members';
    const onRecord = (command) => infra.sh('etcd-5', `cd /var/lib/provisioning/demo/etcd-5/cluster.etcd; ${command}`);
    await onRecord(`sed -i.kept '1s/ .*/ 10.0.0.99/' ${ownList}`);
    expect((await infra.fail(['backup', 'restore', '--yes'])).errors[0].message).toMatch(/^nothing was changed/);
    expect(await etcdctl('etcd-4', 'get meanwhile')).toBe('meanwhile\nwrite');
    await onRecord(`mv ${ownList}.kept ${ownList}`);

    // The kill comes while one member is held up as it stops, and leaves the other without data.
    const hold = '/run/systemd/system/etcd.service.d';
    await infra.sh('etcd-5', `mkdir -p ${hold}; cat >${hold}/hold.conf; systemctl daemon-reload`, {
      input: '[Service]\nExecStop=/bin/sh -c "touch /run/held; while test -e /run/held; do sleep 0.1; done"\n',
    });
    const killed = infra.start(['backup', 'restore', '--yes']);
    await until('the member to be held up', () => infra.sh('etcd-5', 'ls /run/held'));
    await until('the other to stop', () => infra.sh('etcd-4', 'ls -d /var/lib/etcd/replaced-*/data'));
    killed.kill('SIGKILL');
    await killed;
    await infra.sh('etcd-5', `rm -r ${hold} /run/held; systemctl daemon-reload`);

    await infra.succeed(['backup', 'restore', '--yes']);
    await expectCluster([4, 5]);
    expect(await etcdctl('etcd-5', 'get saved')).toBe('saved\nvalue');
    expect(await etcdctl('etcd-4', 'get meanwhile')).toBe('');
    await infra.succeed(['status']);
    await infra.expectSettled();
  });

  test('destroy leaves nothing', async () => {
    await infra.expectCleanDestroy();
    await s3.stop();
  });
});
