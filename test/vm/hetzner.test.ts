import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { shownKey } from '../providers/contract/host-keys.js';
import { startSimulator } from '../providers/contract/world.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { testFolder } from '../support/folders.js';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { makeKey } from '../support/sshd.js';
import { vmImage } from '../support/vm/image.js';
import { vmNeeds } from '../support/vm/lab.js';

/** Boots a guest as Hetzner would, from nothing but the order. `restrict` leaves it no way out. */
function boot(sim, order, image, port) {
  const server = sim.state.servers.find(({ name }) => name === order.name);
  const keys = sim.state.ssh_keys.filter(({ name }) => order.ssh_keys.includes(name)).map((key) => key.public_key);
  const ethernets = { all: { match: { name: 'en*' }, dhcp4: true } };
  const seed = testFolder({
    'meta-data': JSON.stringify({
      'instance-id': String(server.id),
      'local-hostname': server.name,
      'public-keys': keys,
    }),
    'user-data': order.user_data,
    'vendor-data': '#cloud-config\ndisable_root: false\n',
    'network-config': JSON.stringify({ version: 2, ethernets }),
  });
  const network = 'user,restrict=on,ipv6=off';
  const flags = [
    `-accel tcg -machine q35 -m 768 -nodefaults -display none -device virtio-rng-pci -serial file:${testFolder()}/console`,
    `-drive if=none,id=root,format=raw,snapshot=on,file=${image} -device virtio-blk-pci,drive=root,bootindex=0`,
    `-blockdev driver=vvfat,node-name=seed,dir=${seed},label=CIDATA,read-only=on -device virtio-blk-pci,drive=seed`,
    `-netdev ${network},id=public,net=192.0.2.0/24,hostfwd=tcp:${server.public_net.ipv4.ip}:${port}-:22`,
    `-netdev ${network},id=private,net=10.0.0.0/24,dhcpstart=${server.private_net[0].ip}`,
    '-device virtio-net-pci,netdev=public,romfile= -device virtio-net-pci,netdev=private,romfile=',
  ];
  const qemu = execa('qemu-system-x86_64', flags.join(' ').split(' '), { stdin: 'ignore', reject: false });
  onTestFinished(() => (qemu.kill('SIGKILL'), qemu));
}

describeWith(vmNeeds, 'a real guest behind the Hetzner simulator', () => {
  test('goes from server create to cluster install with strict host-key checking', async () => {
    const [sim, image, port] = await Promise.all([startSimulator(HetznerSimulator), vmImage(), freePort()]);
    let order;
    sim.intercept = ({ isCreate, body, path }) => {
      if (isCreate) order = body;
      if (path.endsWith('/poweron')) boot(sim, order, image, port);
    };
    const web = {
      hostname: 'web',
      provider: 'hetzner',
      ...HetznerSimulator.sample,
      image: 'debian-13',
      network_private_ip: '10.0.0.11',
      running_timeout: '15m',
      user_data: '#!/bin/sh\nsleep 5; echo grüezi >/root/from-user-data\n',
      ssh: { port, key: 'key', host_key_checking: 'strict' },
      clusters: ['site'],
    };
    const infra = testInfra(
      {
        'settings.yaml': {
          name: 'shop',
          providers: { hetzner: { network: { range: '10.0.0.0/24' } } },
          servers: [web],
        },
        'library/clusters/site/package.yaml': { platforms: ['debian-13'] },
        'library/clusters/site/default/install.sh': 'cat /root/from-user-data >>/root/trace',
        'clusters/site/web/default/install.sh': 'ip -o address show to "$PROVISIONING_PRIVATE_IP" >>/root/trace',
      },
      { env: sim.environment('token-1') },
    );
    await makeKey(`${infra.folder}/key`);

    const { servers, warnings = [] } = await infra.ok('server create');
    expect(warnings.join()).not.toContain('host key');
    await infra.ok('cluster install --mode library-server');

    const address = servers[0].public_ip;
    const hostKey = await shownKey(address, port);
    expect(hostKey).toMatch(/^ssh-ed25519 /);
    expect(order.user_data).not.toContain(hostKey);
    const login = `-F none -i key -p ${port} -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no root@${address}`;
    const { stdout } = await execa('ssh', [...login.split(' '), 'cat /root/trace'], { cwd: infra.folder });
    expect(stdout).toMatch(/^grüezi\n.*inet 10\.0\.0\.11\/24.*$/);
    await infra.ok('plan --exit-code');
  });
});
