import { afterAll, beforeAll, expect, test } from 'vitest';
import { Owner } from '../../providers/container/labels.js';
import { DEADLINE_MS, driveDirectly } from '../support/lab/direct.js';
import { startDocker } from '../support/lab/docker.js';
import { labNeeds, startLab, until } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

const CAP_NET_ADMIN = 1n << 12n;
const CAP_SYS_ADMIN = 1n << 21n;

for (const engine of ['podman', 'docker']) {
  describeWith([...labNeeds, ...(engine === 'docker' ? ['dockerd'] : [])], `container servers on ${engine}`, () => {
    let lab, open, spec, ssh, ask, engineCalls, shop;
    const warnings = [];
    const lines = async (...args) => (await lab.run(engine, args)).stdout.split('\n').filter(Boolean);
    const data = [{ name: 'data', size_gb: 5, mount_path: '/srv/data' }];
    const db = () => spec('db', { network_private_ip: '10.0.0.1', user: 'deploy', storages: data });

    beforeAll(async () => {
      lab = await startLab();
      if (engine === 'docker') await startDocker(lab);
      ({ open, spec, ssh, ask, engineCalls } = driveDirectly(lab, engine));
      shop = await open('shop', { declared: [{ hostname: 'db', privateIp: '10.0.0.1' }], warnings });
      const specs = [
        db(),
        spec('gate', { capabilities: ['packet-filter'], marks: { protect: true } }),
        spec('node', { capabilities: ['container-runtime'], public_ip: false }),
      ];
      await Promise.all(specs.map((one) => shop.create(one, DEADLINE_MS)));
    });

    afterAll(() => lab?.stop());

    test('builds the image once, and only where it is missing', () => {
      const builds = engine === 'docker' ? 1 : 0;
      expect(engineCalls().filter((verb) => verb === 'build')).toHaveLength(builds);
      expect(warnings).toHaveLength(builds);
    });

    test('boots systemd with no failed unit, and a host key of its own', async () => {
      const keys = new Set();
      for (const machine of shop.all()) {
        const state = await ask(machine, 'hostname; systemctl is-system-running --wait; systemctl --failed -q');
        expect(state).toBe(`${machine.hostname}\nrunning`);
        keys.add(await ask(machine, 'cut -d" " -f2 /etc/ssh/ssh_host_ed25519_key.pub'));
      }
      expect(keys.size).toBe(3);
    });

    test('gives the login sudo and a terminal', async () => {
      expect(await ask(shop.machine('db'), 'id -un; sudo -n id -un')).toBe('deploy\nroot');
      expect((await ssh(shop.machine('db'), 'tty', ['-tt'])).stdout).toContain('/dev/pts/');
    });

    test('honours private addresses, and the servers reach each other', async () => {
      expect(shop.machine('db')).toMatchObject({ privateIp: '10.0.0.1', publicIp: '10.0.0.1' });
      expect(shop.machine('node').publicIp).toBeUndefined();
      expect(await ask(shop.machine('gate'), 'ssh-keyscan -t ed25519 10.0.0.1')).toContain('10.0.0.1 ssh-ed25519');
      await expect(shop.create(spec('far', { network_private_ip: '10.9.0.5' }), DEADLINE_MS)).rejects.toThrow(
        'far cannot have 10.9.0.5, which is outside its network, 10.0.0.0/24',
      );
      await expect(shop.create(spec('twin', { network_private_ip: '10.0.0.1' }), DEADLINE_MS)).rejects.toThrow(
        'which db has',
      );
    });

    test('lists with one call, and only its own servers', async () => {
      const before = engineCalls().length;
      expect((await open('shop')).all()).toHaveLength(3);
      expect(engineCalls().slice(before)).toEqual(['ps']);
      expect((await open('sho')).all()).toEqual([]);
    });

    test('grants capabilities only where packages need them, and says when one is lacking', async () => {
      const held = async (hostname) => {
        const mask = await ask(shop.machine(hostname), 'sed -n "s/^CapBnd:\\s*/0x/p" /proc/self/status');
        return BigInt(mask) & (CAP_NET_ADMIN | CAP_SYS_ADMIN);
      };
      expect(await held('db')).toBe(0n);
      expect(await held('gate')).toBe(CAP_NET_ADMIN);
      expect(await held('node')).toBe(CAP_NET_ADMIN | CAP_SYS_ADMIN);
      expect(await shop.differences(db(), shop.machine('db'))).toEqual([]);
      expect(await shop.differences(spec('gate'), shop.machine('gate'))).toEqual([]);
      expect(await shop.differences({ ...db(), capabilities: ['packet-filter'] }, shop.machine('db'))).toEqual([
        { key: 'capabilities', from: 'none', to: 'packet-filter', needs: 'replacement' },
      ]);
    });

    test('installs packages and starts their services', async () => {
      const gate = shop.machine('gate');
      await ask(gate, 'apt-get update && apt-get install -y nginx-light nftables haproxy');
      expect(await ask(gate, 'systemctl is-active haproxy')).toBe('active');
      expect(await ask(shop.machine('db'), `curl -s http://${gate.privateIp}`)).toContain('nginx');
      expect(await ask(gate, 'nft add table inet probe && nft list tables')).toContain('table inet probe');
    });

    test("prepares a container runtime's server, and keeps the machine's settings from it", async () => {
      const node = shop.machine('node');
      const settings = 'sysctl -qw net.ipv4.ip_forward=1; sysctl -n net.ipv4.ip_forward kernel.panic';
      expect(await ask(node, settings)).toBe('1\n10');
      expect(await ask(node, 'findmnt -nro OPTIONS -T /proc/sys/vm/swappiness')).toMatch(/^ro/);
      const nested = `set -e
        apt-get -qq update; apt-get -qq install runc >/dev/null 2>&1
        cd /var/lib/containerd; mkdir -p rootfs up work
        mount -t overlay overlay -o lowerdir=/usr,upperdir=up,workdir=work rootfs; umount rootfs
        mkdir rootfs/usr; mount --bind /usr rootfs/usr; ln -s usr/bin usr/lib usr/lib64 rootfs
        runc spec; sed -i 's/"terminal": true/"terminal": false/; s/"sh"/"uname", "-n"/' config.json
        runc run inner </dev/null`;
      expect(await ask(node, nested)).toBe('runc');
    });

    test.each(['db', 'node'])('comes back from a reboot of %s, with its /etc/hosts', async (hostname) => {
      const machine = shop.machine(hostname);
      await ask(machine, 'sudo sed -i "1i 10.0.0.99 kept" /etc/hosts && sudo touch /run/old-boot');
      await ssh(machine, 'sudo systemctl reboot').catch(() => undefined);
      await until('the next boot', () => ssh(machine, 'test ! -e /run/old-boot', ['-oConnectTimeout=3']));
      expect(await ask(machine, 'getent hosts kept')).toMatch(/^10\.0\.0\.99/);
    });

    test('stays off after a power-off, takes marks while stopped, and starts again', async () => {
      await ask(shop.machine('gate'), 'true');
      await ssh(shop.machine('gate'), 'systemctl poweroff').catch(() => undefined);
      await until('the power-off', () => shop.refresh().then(() => shop.machine('gate').state === 'stopped'));
      expect(shop.machine('gate').marks).toEqual({ protect: true });

      await shop.mark(shop.machine('gate'), { hostKey: 'SHA256:a+b/c=,d' });
      await shop.mark(shop.machine('gate'), { protect: false });
      expect((await open('shop')).machine('gate').marks).toEqual({ protect: false, hostKey: 'SHA256:a+b/c=,d' });

      await shop.start(shop.machine('gate'), DEADLINE_MS);
      expect(await ask(shop.machine('gate'), 'hostname')).toBe('gate');
      await shop.stop(shop.machine('gate'), DEADLINE_MS);
      expect(await lines('inspect', '--format={{.State.ExitCode}}', shop.machine('gate').id)).not.toEqual(['137']);
    });

    test('gives a replacement its volume and none of the old marks', async () => {
      const old = shop.machine('db');
      await ask(old, 'echo precious | sudo tee /srv/data/file');
      await shop.mark(old, { hostKey: 'SHA256:old' });
      await shop.delete(old, DEADLINE_MS);
      expect(await shop.keptVolumes()).toMatchObject([{ hostname: 'db', name: 'data', sizeGb: 5 }]);
      await shop.create(db(), DEADLINE_MS);
      expect(shop.machine('db').id).not.toBe(old.id);
      expect(shop.machine('db').marks).toEqual({});
      expect(await ask(shop.machine('db'), 'cat /srv/data/file')).toBe('precious');
    });

    test('renames a running server, whose successor gets its data even after a killed rename or a lost note', async () => {
      const notes = () => lines('volume', 'ls', '-q', '--filter=label=provisioning.kind=note');
      const pg = { ...db(), hostname: 'pg' };
      shop = await open('shop', { declared: [{ hostname: 'pg', privateIp: '10.0.0.1' }], warnings });
      const { id } = shop.machine('db');
      await shop.rename(pg, shop.machine('db'), DEADLINE_MS);

      // This is what a kill before the last write leaves: the volume's note, and the container's old name.
      await lines('rename', id, new Owner({ infraName: 'shop', accountName: 'container' }).name('db'));
      await shop.refresh();
      expect(await shop.differences(pg, shop.machine('db'))).toEqual([]);
      await shop.rename(pg, shop.machine('db'), DEADLINE_MS);
      expect(await ask(shop.machine('pg'), 'cat /srv/data/file')).toBe('precious');

      await lines('volume', 'rm', ...(await notes()));
      await shop.delete(shop.machine('pg'), DEADLINE_MS);
      await shop.create(pg, DEADLINE_MS);
      expect(await ask(shop.machine('pg'), 'cat /srv/data/file')).toBe('precious');
    });

    test('makes one container and one network when runs race, and publishes SSH on request', async () => {
      const runs = await Promise.all([1, 2, 3].map(() => open('race', { settings: { publish_ssh: true } })));
      await Promise.all(runs.map((run) => run.create(spec('web', { image: lab.image }), DEADLINE_MS)));
      expect(await lines('ps', '-aq', '--filter=label=provisioning.infra=race')).toHaveLength(1);
      expect(await lines('network', 'ls', '-q', '--filter=label=provisioning.infra=race')).toHaveLength(1);
      const web = runs[0].machine('web');
      expect(web.endpoint.host).toBe('127.0.0.1');
      expect(await ask(web, 'hostname')).toBe('web');
      await runs[0].delete(web, DEADLINE_MS);
      await runs[0].release();
    });

    test('explains an image that cannot boot, a range in use and a missing network', async () => {
      const create = async (settings, more) => (await open('bad', { settings })).create(spec('a', more), DEADLINE_MS);
      await expect(create({}, { image: 'docker.io/library/debian:12' })).rejects.toThrow(
        'lacks /sbin/init, systemctl, sshd, ssh-keygen',
      );
      await expect(create({ network: { range: '10.0.0.0/16' } })).rejects.toThrow('already uses addresses in 10.0.0');
      await expect(create({ network: { existing: 'nowhere' } })).rejects.toThrow('has no network named nowhere');
    });

    test("builds on the account's base image, and explains a build that fails", async () => {
      const warnings = [];
      const own = await open('own', { settings: { base_image: lab.image }, warnings });
      await own.create(spec('a'), DEADLINE_MS);
      expect(warnings).toEqual([expect.stringContaining(`from ${lab.image}`)]);
      expect(await ask(own.machine('a'), 'hostname')).toBe('a');
      await own.delete(own.machine('a'), DEADLINE_MS);
      await own.release();

      const broken = await open('own', { settings: { base_image: 'scratch' } });
      await expect(broken.create(spec('a'), DEADLINE_MS)).rejects.toMatchObject({ code: 'image_unusable' });
    });

    test('joins an existing network and leaves it', async () => {
      await lab.run(engine, ['network', 'create', '--subnet=10.50.0.0/24', 'theirs']);
      const guest = await open('guest', { settings: { network: { existing: 'theirs' } } });
      await guest.create(spec('a'), DEADLINE_MS);
      expect(await ask(guest.machine('a'), 'hostname -I')).toMatch(/^10\.50\.0\./);
      await guest.delete(guest.machine('a'), DEADLINE_MS);
      await guest.release();
      expect(await lines('network', 'ls', '--format={{.Name}}')).toContain('theirs');
    });

    test('leaves nothing once all is deleted and released', async () => {
      await Promise.all(shop.all().map((machine) => shop.delete(machine, DEADLINE_MS)));
      await shop.release({ deleteVolumes: true });
      await shop.release();
      expect(await lines('ps', '-aq')).toEqual([]);
      expect(await lines('volume', 'ls', '-q')).toEqual([]);
      expect(await lines('network', 'ls', '-q', '--filter=label=provisioning.infra')).toEqual([]);
    });
  });
}
