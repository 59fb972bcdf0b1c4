import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { testInfra } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const INI = `localhost ansible_connection=local
[web]
web[1:2].example.com
[db]
db ansible_host=192.0.2.5 ansible_port=2222 ansible_become_password=hunter2 ansible_ssh_common_args='-J ops@192.0.2.1'
[prod:children]
web
[all:vars]
ansible_user=deploy
ntp_server=time.example.com
`;

describeWith(['ansible-inventory'], 'init --from-inventory', () => {
  test('makes static servers with labels, and names what it left out', async () => {
    const infra = testInfra({ 'hosts.ini': INI });
    const { left_out: leftOut, all } = await infra.ok('init --from-inventory hosts.ini');
    const web = (number) => ({
      network_public_ip: `web${number}.example.com`,
      ssh: { user: 'deploy' },
      labels: { prod: true, web: true },
    });
    expect(parse(infra.read('settings.yaml')).servers).toEqual({
      'web1.example.com': web(1),
      'web2.example.com': web(2),
      db: {
        network_public_ip: '192.0.2.5',
        ssh: { user: 'deploy', port: 2222, bastion: 'ops@192.0.2.1' },
        labels: { db: true },
      },
    });
    expect(leftOut).toEqual([
      expect.stringContaining('localhost'),
      'the variables ansible_become_password and ntp_server',
    ]);
    expect(all + infra.read('settings.yaml')).not.toContain('hunter2');
    await infra.ok('validate --label web=true');
  });

  test('reads YAML, and refuses what Ansible cannot read', async () => {
    const hosts = { '2001:db8::1': null, a: { ansible_host: '{{ address }}' } };
    const infra = testInfra({ 'hosts.yml': { all: { hosts } }, 'broken.ini': '[web\n' });
    expect((await infra.json('init --from-inventory broken.ini')).errors).toMatchObject([{ code: 'unreadable_file' }]);
    expect((await infra.ok('init --from-inventory hosts.yml')).left_out.at(-1)).toBe('the variables ansible_host');
    expect(parse(infra.read('settings.yaml')).servers['2001-db8-1']).toEqual({ network_public_ip: '2001:db8::1' });
    await infra.ok('validate');
  });
});
