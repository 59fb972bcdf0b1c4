import { expect, test } from 'vitest';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const server = (vars, more) => [{ hostname: 'a', taskservs: [{ name: 'containerd', vars, ...more }] }];

describeWith(labNeeds, 'the containerd taskserv', () => {
  const infra = rehearsal({}, { debian: 13 });
  const mainPid = () => infra.sh('a', 'systemctl show --property MainPID --value containerd');
  const mirrored = () => infra.sh('a', 'ls /etc/containerd/certs.d');

  test('runs with the chosen sandbox image, also after a power cut', async () => {
    await infra.apply(server({ sandbox_image: 'localhost/pause:1' }));
    await infra.powerCycle('a');
    expect(await infra.sh('a', 'systemctl start multi-user.target; ctr --connect-timeout 60s version')).toContain(
      'Server:',
    );
    expect(await infra.sh('a', 'containerd config dump')).toContain('sandbox_image = "localhost/pause:1"');
    expect(await infra.sh('a', 'systemctl show -p RequiresMountsFor containerd')).toContain('/var/lib/containerd');
    await infra.expectSettled();
  });

  test('follows its mirrors without a restart, and keeps those of others', async () => {
    const before = await mainPid();
    await infra.sh('a', 'mkdir -p /etc/containerd/certs.d/own.test; : >/etc/containerd/certs.d/own.test/hosts.toml');
    const mirrors = { 'images.test': ['http://127.0.0.1:5000', 'http://127.0.0.1:5001'] };
    await infra.apply(server({ sandbox_image: 'localhost/pause:1', registry_mirrors: mirrors }));
    expect(await infra.sh('a', 'grep host /etc/containerd/certs.d/images.test/hosts.toml')).toBe(
      '[host."http://127.0.0.1:5000"]\n[host."http://127.0.0.1:5001"]',
    );
    await infra.apply(server({ sandbox_image: 'localhost/pause:1' }));
    expect(await mirrored()).toBe('own.test');
    expect(await mainPid()).toBe(before);
  });

  test('--verify names and repairs a loaded edit, a missing drop-in and a disabled unit', async () => {
    await infra.sh(
      'a',
      `sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml
      rm /etc/systemd/system/containerd.service.d/provisioning-volumes.conf
      systemctl disable containerd; systemctl restart containerd`,
    );
    const cri = /grpc\.v1 +cri .* ok/;
    expect(await infra.sh('a', 'ctr plugins list')).not.toMatch(cri);
    await infra.expectRepair('taskserv/containerd/a', [
      '/etc/containerd/config.toml was edited',
      'provisioning-volumes.conf is missing',
      'containerd is disabled',
    ]);
    expect(await infra.sh('a', 'ctr plugins list')).toMatch(cri);
    const unit = await infra.sh('a', 'systemctl show -p RequiresMountsFor -p UnitFileState containerd');
    expect(unit).toContain('/var/lib/containerd');
    expect(unit).toContain('UnitFileState=enabled');
  });

  test('an uninstall keeps the data unless told otherwise', async () => {
    await infra.sh('a', 'ctr namespaces create kept');
    await infra.apply(server({}, { state: 'absent' }));
    expect((await infra.attempt('a', 'command -v containerd')).failed).toBe(true);
    await infra.apply(server({ delete_data: true }));
    expect(await infra.sh('a', 'ctr namespaces list --quiet')).toContain('kept');
    await infra.apply(server({ delete_data: true }, { state: 'absent' }));
    expect(await infra.sh('a', 'ls -A /var/lib/containerd')).toBe('');
  });

  test('destroy leaves nothing', () => infra.expectCleanDestroy());
});
