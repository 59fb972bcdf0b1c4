import { afterAll, beforeAll, expect, test } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { labNeeds, startLab, until } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

const members = ['etcd-1', 'etcd-2', 'etcd-3'];

// It writes again until it is acknowledged, as a client must across a leader election, and notes each write.
const writer = `. /etc/etcd/client.env
export ETCDCTL_ENDPOINTS=https://10.0.0.11:2379,https://10.0.0.12:2379,https://10.0.0.13:2379
n=$(wc -l </root/written)
while :; do
  n=$((n + 1))
  until etcdctl --command-timeout 3s put "key/$n" x >/dev/null 2>&1; do sleep 0.1; done
  echo "key/$n" >>/root/written
  echo "wrote $n with $TOKEN"
  sleep 0.3
done
`;

const files = {
  'settings.yaml': {
    name: 'demo',
    defaults_servers: { provider: 'container' },
    servers: members.map((hostname, index) => ({
      hostname,
      network_private_ip: `10.0.0.1${index + 1}`,
      clusters: ['etcd'],
      taskservs:
        index === 0
          ? [{ name: 'writer', vars: { token: 'hunter2-token', to: '${{ clusters.etcd.outputs.endpoints }}' } }]
          : [],
    })),
  },
  'library/taskservs/writer/package.yaml': {
    vars: { token: { type: 'string', secret: true }, to: { type: 'string' } },
    services: { writer: { unit: 'writer' } },
  },
  'library/taskservs/writer/default/writer.sh': writer,
  'library/taskservs/writer/default/install.sh': `cp writer.sh /root/ && touch /root/written
cat >/etc/systemd/system/writer.service <<END
[Service]
Environment=TOKEN=$VAR_TOKEN
ExecStart=/bin/sh /root/writer.sh
[Install]
WantedBy=multi-user.target
END
systemctl enable --now writer`,
};

describeWith(labNeeds, 'services on an etcd cluster', () => {
  let [lab, cwd] = [];
  const start = (line) => lab.provisioning(line.split(' '), { cwd });
  const report = (line, exitCode = 0) => lab.report(line.split(' '), { cwd, exitCode });
  const sh = async (hostname, command) => (await lab.exec('demo', hostname, command)).stdout;
  const written = async () => (await sh('etcd-1', 'cat /root/written')).split('\n').filter(Boolean);

  /** When each member's etcd last began to stop and last became ready, in the one monotonic clock that all share. */
  async function expectOneAtATime(from) {
    const read = (hostname) =>
      sh(
        hostname,
        `systemctl show etcd --value -p ${from}; systemctl show etcd --value -p ActiveEnterTimestampMonotonic`,
      );
    const spans = (await Promise.all(members.map(read))).map((text) => text.split('\n').map(Number));
    const moments = spans.sort(([a], [b]) => a - b).flat();
    expect(moments[0]).toBeGreaterThan(0);
    expect(moments).toEqual(moments.toSorted((a, b) => a - b));
    return moments;
  }

  async function expectNoWriteLost() {
    const before = await written();
    await until('a further write', async () => (await written()).length > before.length);
    const stored = await until('a read', () =>
      sh('etcd-2', '. /etc/etcd/client.env; etcdctl get --prefix --keys-only key/'),
    );
    expect(stored.split('\n')).toEqual(expect.arrayContaining(before));
  }

  beforeAll(async () => {
    cwd = makeFolder();
    writeFiles(cwd, files);
    lab = await startLab();
    await report('apply');
  });
  afterAll(async () => {
    await lab?.stop();
    removeFolder(cwd);
  });

  let restarted;

  test('restarting every member keeps the cluster writable', async () => {
    const before = (await written()).length;
    const { steps } = await report('service restart etcd');
    expect(steps.map(({ id, status }) => [id, status]).sort()).toEqual(
      members.map((name) => [`service/etcd/${name}`, 'changed']),
    );
    expect((await written()).length).toBeGreaterThan(before);
    restarted = await expectOneAtATime('ActiveExitTimestampMonotonic');
    await expectNoWriteLost();
  });

  test('status and versions tell what runs where', async () => {
    const { items } = await report('service status etcd');
    expect(items).toMatchObject(members.map((server) => ({ server, port: 2379, state: 'active', healthy: true })));
    const version = /Version: (\S+)/.exec(await sh('etcd-1', 'etcd --version'))[1];
    expect((await report('versions etcd --exit-code')).items.map(({ software }) => software)).toEqual(
      members.map(() => version),
    );
  });

  test('logs are merged by time, masked, and followed', async () => {
    const { items } = await report('service logs etcd --lines 5');
    expect(items.map(({ server }) => server).sort()).toEqual(members.flatMap((name) => Array(5).fill(name)));
    expect(items.map(({ time }) => time)).toEqual(items.map(({ time }) => time).sort());

    const following = start('service logs writer -f --lines 0');
    let printed = '';
    following.stdout.on('data', (chunk) => (printed += chunk));
    await until('three new lines', () => printed.split('\n').length > 3);
    following.kill('SIGINT');
    const { stdout, exitCode } = await following;
    const numbers = [...stdout.matchAll(/\[etcd-1 writer\] wrote (\d+) with \*\*\*$/gm)].map(([, number]) =>
      Number(number),
    );
    expect(numbers.slice(0, 3)).toEqual([0, 1, 2].map((offset) => numbers[0] + offset));
    expect([exitCode, numbers[0] > 1]).toEqual([130, true]);
  });

  test('with one member stopped, no other may go', async () => {
    await report('service stop etcd --server etcd-3');
    expect((await report('service status etcd --server etcd-3', 1)).items).toMatchObject([
      { state: 'inactive', healthy: false },
    ]);
    for (const line of ['service stop etcd --server etcd-2', 'server restart etcd-2'])
      expect((await report(line, 1)).errors).toMatchObject([{ code: 'too_many_unavailable' }]);
  });

  test('all of it stops and starts in dependency order', async () => {
    const ended = ({ stderr }) => [...stderr.matchAll(/^\[service\/(\w+)\/etcd-1\] updated/gm)].map(([, name]) => name);
    expect(ended(await report('service stop --all'))).toEqual(['writer', 'etcd']);
    expect(ended(await report('service start'))).toEqual(['etcd', 'writer']);
  });

  test('server restart rolls the same way', async () => {
    const { steps } = await report('server restart');
    expect(steps.map(({ status }) => status)).toEqual(['changed', 'changed', 'changed']);
    const booted = await expectOneAtATime('InactiveExitTimestampMonotonic');
    expect(booted[0]).toBeGreaterThan(restarted.at(-1));
    await expectNoWriteLost();
  });
});
