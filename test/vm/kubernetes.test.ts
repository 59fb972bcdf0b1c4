import { expect, onTestFinished, test } from 'vitest';
import { testFolder } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { kubernetesMirror, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { describeWith } from '../support/programs.js';
import { BOOT_MS, startVmLab, vmNeeds } from '../support/vm/lab.js';

describeWith([...vmNeeds, 'micromamba'], 'Kubernetes on a virtual machine', () => {
  test('a node is Ready on cgroup v2 with the systemd driver, and a pod answers', async () => {
    const lab = await startVmLab();
    onTestFinished(() => lab.stop());
    const { vars } = await kubernetesMirror(lab);
    const node = {
      hostname: 'node',
      provider: 'qemu',
      plan: '2cpu-3gb',
      clusters: [{ name: 'kubernetes', role: 'control-plane', vars }],
    };
    const cwd = testFolder({ 'settings.yaml': { name: 'demo', providers: lab.providers, servers: [node] } });
    await lab.report(['apply'], { cwd });

    const kubectl = (words) => lab.ssh('node', `kubectl --kubeconfig /etc/kubernetes/admin.conf ${words}`);
    await until('the node', async () => /^node +Ready /.test(await kubectl('get nodes --no-headers')), BOOT_MS);
    await kubectl(`run web --image ${WEB_IMAGE} --overrides '{"spec":{"tolerations":[{"operator":"Exists"}]}}'`);
    const address = await until('the pod', () => kubectl('get pod web --output jsonpath={.status.podIP}'), BOOT_MS);
    expect(await until('its answer', () => lab.ssh('node', `curl -fsS --max-time 10 http://${address}`), BOOT_MS)).toBe(
      'web',
    );

    expect(await lab.ssh('node', 'stat -fc %T /sys/fs/cgroup')).toBe('cgroup2fs');
    // Only the systemd driver makes slices and scopes.
    expect(await lab.ssh('node', 'cat /proc/$(pgrep -o httpd)/cgroup')).toMatch(
      /^0::\/kubepods\.slice\/.*\/cri-containerd-\w+\.scope$/,
    );
  });
});
