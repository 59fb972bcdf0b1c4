import { afterAll, beforeAll, expect } from 'vitest';
import { makeFolder, removeFolder, writeFiles } from '../folders.js';
import { startLab } from './index.js';

const NAME = 'demo';

/** One infra of container servers in a lab, for the tests of the enclosing `describe`, which follow on each other. */
export function rehearsal(files = {}, labOptions = {}) {
  const infra = { lab: undefined, folder: undefined, env: {}, settings: {} };
  beforeAll(async () => {
    infra.folder = makeFolder();
    writeFiles(infra.folder, files);
    infra.lab = await startLab(labOptions);
  });
  afterAll(async () => {
    await infra.lab?.stop();
    removeFolder(infra.folder);
  });

  const start = (args, env) => infra.lab.provisioning(args, { cwd: infra.folder, env: { ...infra.env, ...env } });

  const report = (args, exitCode, env) =>
    infra.lab.report(args, { cwd: infra.folder, env: { ...infra.env, ...env }, exitCode });

  function declare(servers, more = {}) {
    const settings = { name: NAME, defaults_servers: { provider: 'container' }, servers, ...infra.settings, ...more };
    writeFiles(infra.folder, { 'settings.yaml': settings });
  }

  return Object.assign(infra, {
    start,
    declare,
    succeed: (args, env) => report(args, 0, env),
    fail: (args, exitCode = 1) => report(args, exitCode),

    apply(servers, env) {
      declare(servers);
      return report(['apply', '--yes'], 0, env);
    },

    /** All that a failing `apply` of these servers prints. */
    async refusal(servers, exitCode = 1) {
      declare(servers);
      return (await report(['apply', '--yes'], exitCode)).all;
    },

    sh: async (hostname, command, options) => (await infra.lab.exec(NAME, hostname, command, options)).stdout,
    attempt: (hostname, command, options) =>
      infra.lab.exec(NAME, hostname, command, { ...options, reject: false, all: true }),

    /** Unlike a reboot, this also clears a container's network state. */
    async powerCycle(hostname) {
      await infra.lab.kill(NAME, hostname);
      await report(['server', 'start', hostname], 0);
    },

    /** Nothing is pending, and nothing has drifted. */
    async expectSettled() {
      const { steps, all } = await report(['apply', '--verify'], 0);
      expect(new Set(steps.map(({ status }) => status)), all).toEqual(new Set(['unchanged']));
    },

    /** Runs `apply --verify`, whose plan must name these findings, and which must change only the step `id`. */
    async expectRepair(id, findings) {
      const { plan, steps, all } = await report(['apply', '--verify'], 0);
      const { reason } = plan.steps.find((step) => step.id === id);
      for (const finding of findings) expect(reason).toContain(finding);
      expect(steps.filter(({ status }) => status !== 'unchanged').map((step) => step.id)).toEqual([id]);
      expect(all).not.toContain('left this as it was');
    },

    async expectCleanDestroy() {
      await report(['destroy', '--yes', '--delete-volumes'], 0);
      for (const list of [
        ['ps', '--all'],
        ['volume', 'ls'],
        ['network', 'ls', '--filter=label=provisioning.infra'],
      ]) {
        expect((await infra.lab.run('podman', [...list, '--quiet'])).stdout).toBe('');
      }
    },
  });
}
