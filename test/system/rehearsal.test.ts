import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { writeFiles } from '../support/folders.js';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const ON_CONTAINERS = ['--provider', 'container'];

describeWith(labNeeds, '--provider container', () => {
  const infra = rehearsal();

  test('runs examples/cloud as written, with no account', async () => {
    cpSync(join(repository, 'examples/cloud'), infra.folder, { recursive: true });
    infra.env.CI_PUBLIC_KEY = infra.lab.publicKey;
    await infra.succeed(['apply', ...ON_CONTAINERS]);
    expect((await infra.lab.exec('cloud-example', 'db-1', 'systemctl is-active etcd')).stdout).toBe('active');
  });

  test('never goes through an outside bastion, behind which the real servers are', async () => {
    const file = join(infra.folder, 'settings.yaml');
    writeFileSync(file, readFileSync(file, 'utf8').replace('bastion: gate', 'bastion: "127.0.0.1:1"'));
    await infra.succeed(['plan', '--exit-code', ...ON_CONTAINERS]);
    const { steps } = await infra.succeed(['destroy', '--yes', '--delete-volumes', ...ON_CONTAINERS]);
    expect(steps.filter(({ kind }) => kind === 'server')).toHaveLength(3);
  });

  test('installs on a server with no public address, through its bastion', async () => {
    writeFiles(infra.folder, { 'library/taskservs/note/default/install.sh': 'echo "$SSH_CLIENT" >/var/client' });
    const inner = { hostname: 'inner', public_ip: false, ssh: { bastion: 'gate' }, taskservs: ['note'] };
    const { servers } = await infra.apply([{ hostname: 'gate', network_private_ip: '10.0.0.2' }, inner]);
    expect(servers[1]).toMatchObject({ hostname: 'inner', public_ip: null });
    expect(await infra.sh('inner', 'cat /var/client')).toMatch(/^10\.0\.0\.2 /);
    await infra.expectCleanDestroy();
  });
});
