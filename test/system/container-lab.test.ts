import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { testFolder } from '../support/folders.js';
import { DEADLINE_MS, driveDirectly } from '../support/lab/direct.js';
import { labNeeds, startLab } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

function processesIn(namespaces) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return namespaces.includes(readlinkSync(`/proc/${pid}/ns/net`));
    } catch {
      return false;
    }
  });
}

const machineSettings = () => ({
  cgroupMounts: readFileSync('/proc/mounts', 'utf8').match(/^cgroup.*/gm),
  interfaces: readdirSync('/sys/class/net'),
  sysctls: ['vm/overcommit_memory', 'kernel/panic', 'net/ipv4/ip_forward'].map((name) =>
    readFileSync(`/proc/sys/${name}`, 'utf8'),
  ),
});

describeWith(labNeeds, 'the lab', () => {
  test('serves files, kills servers, has no way out, and leaves nothing', async () => {
    const before = machineSettings();
    const [lab, other] = await Promise.all([startLab(), startLab()]);
    onTestFinished(() => Promise.all([lab.stop(), other.stop()]));
    const { open, spec, ask } = driveDirectly(lab, 'podman');
    const account = await open('demo');
    await account.create(spec('a'), DEADLINE_MS);
    await account.create(spec('b', { capabilities: ['container-runtime'] }), DEADLINE_MS);
    for (const machine of account.all()) await ask(machine, 'true');

    const url = await lab.serve(testFolder({ 'v1/file': 'mirrored' }));
    expect((await lab.exec('demo', 'a', `curl -fsS ${url}/v1/file`)).stdout).toBe('mirrored');
    expect((await lab.exec('demo', 'a', 'cat', { input: 'typed' })).stdout).toBe('typed');
    expect((await lab.exec('demo', 'a', 'sleep infinity & echo left')).stdout).toBe('left');
    expect(await lab.exec('demo', 'a', 'echo no >&2; exit 3', { reject: false })).toMatchObject({
      exitCode: 3,
      stderr: 'no',
    });
    expect((await lab.run('ip', ['route', 'show', 'default'])).stdout).toBe('');
    expect((await other.run('podman', ['ps', '--all', '--quiet'])).stdout).toBe('');

    await lab.kill('demo', 'a');
    await account.refresh();
    expect(account.machine('a').state).toBe('stopped');
    await account.start(account.machine('a'), DEADLINE_MS);
    expect(await ask(account.machine('a'), 'hostname')).toBe('a');

    const asked = ['a', 'b'].map((hostname) => lab.exec('demo', hostname, 'readlink /proc/self/ns/net'));
    const answers = await Promise.all([...asked, lab.run('readlink', ['/proc/self/ns/net'])]);
    const pids = processesIn(answers.map(({ stdout }) => stdout));
    expect(pids.length).toBeGreaterThan(5);

    await lab.stop();
    expect(processesIn(answers.map(({ stdout }) => stdout)).filter((pid) => pids.includes(pid))).toEqual([]);
    expect(existsSync(lab.folder)).toBe(false);
    const cgroups = await execa('find', ['/sys/fs/cgroup', '-maxdepth', '2', '-name', lab.cgroup], { reject: false });
    expect(cgroups.stdout).toBe('');
    expect(machineSettings()).toEqual(before);
  });
});
