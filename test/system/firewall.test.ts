import { expect, test } from 'vitest';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const PORTS = [8001, 8002, 8003];
const servers = (vars, more) => [
  {
    hostname: 'a',
    network_private_ip: '10.0.0.11',
    ssh: { user: 'deploy' },
    taskservs: [{ name: 'firewall', vars, ...more }],
  },
  { hostname: 'b', network_private_ip: '10.0.0.12' },
];

describeWith(labNeeds, 'the firewall taskserv', () => {
  const infra = rehearsal({}, { debian: 13 });

  /** Which ports of `a` take a connection, from `b` or from outside the infra. */
  async function openPorts(from) {
    // Each is tried before port 22, so one that is open has been answered by the time that 22 is. None waits out a drop.
    const script = `for port in ${PORTS.join(' ')}; do
        perl -MSocket -MIO::Socket::INET -MIO::Select -e '
          $s = IO::Socket::INET->new(PeerAddr => "10.0.0.11:$ARGV[0]", Blocking => 0);
          $ssh = IO::Socket::INET->new("10.0.0.11:22") or die "no SSH"; <$ssh>;
          print "$ARGV[0] " if $s && getpeername($s)' $port
      done`;
    const { stdout } = await (from === 'b' ? infra.attempt('b', script) : infra.lab.run('sh', ['-ec', script]));
    return stdout.split(' ').filter(Boolean).map(Number);
  }

  test('lets in SSH, what is allowed, and the other servers', async () => {
    await infra.apply(servers({ allow: [{ port: 8001 }, { port: 8002, protocol: 'udp' }, { protocol: 'icmp' }] }));
    const listen = PORTS.map((port) => `ListenStream=${port}\n`).join('');
    const socket = `[Socket]\n${listen}Accept=yes\n[Install]\nWantedBy=sockets.target\n`;
    await infra.sh(
      'a',
      `cd /etc/systemd/system; cat >open.socket; printf '[Service]\\nExecStart=/bin/cat\\nStandardInput=socket\\n' >open@.service
      systemctl enable --now open.socket; nft add table inet foreign`,
      { input: socket },
    );
    expect(await openPorts('outside')).toEqual([8001]);
    expect(await openPorts('b')).toEqual(PORTS);
  });

  test('--verify names and repairs a rule added by hand, an edited file and a disabled unit', async () => {
    await infra.sh(
      'a',
      `nft insert rule inet provisioning input tcp dport 8002 accept
      sed -i 's/policy drop/policy accept/' /etc/provisioning-firewall.nft
      systemctl disable provisioning-firewall`,
    );
    expect(await openPorts('outside')).toEqual([8001, 8002]);
    await infra.expectRepair('taskserv/firewall/a', [
      'the live rules changed',
      '/etc/provisioning-firewall.nft was edited',
      'provisioning-firewall is disabled',
    ]);
    expect(await openPorts('outside')).toEqual([8001]);
    expect(await infra.sh('a', 'systemctl is-enabled provisioning-firewall')).toBe('enabled');

    // With no file edited, only the live table tells that something is wrong.
    await infra.sh('a', 'nft insert rule inet provisioning input tcp dport 8003 accept');
    await infra.succeed(['taskserv', 'install', 'firewall', '--force']);
    expect(await openPorts('outside')).toEqual([8001]);
  });

  test('its rules come back after nftables.service has removed every table', async () => {
    for (const verb of ['start', 'reload', 'restart', 'stop']) {
      await infra.sh('a', `systemctl ${verb} nftables`);
      expect(await openPorts('outside'), verb).toEqual([8001]);
    }
    await infra.sh('a', 'nft add table inet foreign');
  });

  test.each([
    [{ ssh_from: ['192.0.2.0/24', '2001:db8::/32'] }, 'which ssh_from would lock out'],
    [{ allow: [{ port: '9000-8000' }] }, 'nftables refuses these rules'],
  ])('refuses %j, and keeps its rules', async (vars, message) => {
    expect(await infra.refusal(servers(vars))).toContain(message);
    expect(await openPorts('outside')).toEqual([8001]);
  });

  test('replaces its own rules only, and has them again after a power cut', async () => {
    const allow = [{ port: '8002-8003', from: ['10.0.0.12', '2001:db8::/32'] }];
    await infra.apply(servers({ allow, trust_servers: false, ssh_from: ['2001:db8::/32', '10.0.0.0/24'] }));
    expect(await infra.sh('a', 'nft list tables | sort')).toBe('table inet foreign\ntable inet provisioning');
    await infra.powerCycle('a');
    expect(await infra.sh('a', 'nft list tables')).toBe('table inet provisioning');
    expect(await openPorts('outside')).toEqual([]);
    expect(await openPorts('b')).toEqual([8002, 8003]);
    await infra.expectSettled();
  });

  test('keeps SSH from others than ssh_from', async () => {
    await infra.apply(servers({ trust_servers: false, ssh_from: ['10.0.0.1'] }));
    const { all } = await infra.attempt('b', 'ssh -o BatchMode=yes -o ConnectTimeout=1 10.0.0.11 true');
    expect(all).toContain('connect to host 10.0.0.11 port 22: Connection timed out');
  });

  test('uninstalling opens everything again', async () => {
    await infra.apply(servers({}, { state: 'absent' }));
    expect(await openPorts('outside')).toEqual(PORTS);
    expect(await infra.sh('a', 'nft list tables')).toBe('');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
