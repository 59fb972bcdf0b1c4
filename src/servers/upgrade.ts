// `server upgrade` on one server. What is due is read from the system each time, so a killed run needs no record.
import { readFileSync } from 'node:fs';
import { ProvisioningError } from '../base/errors/error.js';
import { packagePath } from '../base/package-root.js';
import { count, list } from '../base/text/words.js';
import type { Server } from '../config/settings/infra.js';
import { joinReasons } from '../engine/driver.js';
import type { Change, Io, Unit } from '../engine/unit.js';
import { isDrained, undrain } from '../hosts/drain.js';
import { inlineTask, runJob } from '../hosts/job.js';
import { reboot } from '../hosts/reboot.js';
import type { Workspace } from '../hosts/workspace.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import * as requests from '../remote/runner/requests.js';
import { serverLinks } from './server-unit.js';

const SCRIPT_PARTS = [
  'shared/system/base.sh',
  'shared/system/files.sh',
  'shared/system/apt.sh',
  'src/servers/guest/upgrade.sh',
];
const TIMEOUT_MS = { look: 10 * 60_000, upgrade: 2 * 60 * 60_000 };

interface Due {
  packages: string[];
  wantsReboot: boolean;
  isDrained: boolean;
}

export function upgradeUnit(workspace: Workspace, server: Server): Unit<Due, Change & Due> {
  const host = workspace.hosts.of(server);
  const wantsReboot = (): Promise<boolean> =>
    host.use({}, async (session) => (await session.run(requests.wantsReboot())).status === 0);

  /** Returns the packages that `look` has found. */
  const runScript = async (verb: 'look' | 'upgrade', io: Io): Promise<string[]> => {
    const text = [...SCRIPT_PARTS.map((path) => readFileSync(packagePath(path), 'utf8')), verb].join('\n');
    const task = inlineTask(workspace, server, { name: 'upgrade', text });
    const locked = verb === 'upgrade' || io.access.lock;
    const { outputs } = await runJob(workspace, server, { ...task, locked, timeoutMs: TIMEOUT_MS[verb] }, io);
    return parseOutputs(outputs).values.get('packages')?.match(/\S+/g) ?? [];
  };
  let packages: string[] | undefined;

  return {
    ...serverLinks(server),
    intent: 'update',
    check: () => ({ action: 'update', status: 'planned', reason: 'upgrade' }),

    async observe(io) {
      const { id, like } = await host.use(io.access, (session) => session.os);
      if (![id, ...like].some((each) => each === 'debian' || each === 'ubuntu'))
        throw new ProvisioningError(
          'not_supported',
          `${server.hostname} runs ${id}, and only Debian and Ubuntu can be upgraded`,
        );
      // Asking the mirrors takes seconds, so it is not done again after a wait for locks.
      packages ??= await runScript('look', io);
      return { packages, wantsReboot: await wantsReboot(), isDrained: isDrained(workspace, server) };
    },

    decide: (due) => ({ action: takesDown(due) || due.isDrained ? 'update' : 'none', ...due }),

    describe(due) {
      if (takesDown(due))
        return joinReasons(describePackages(due.packages), due.wantsReboot ? 'it wants a reboot' : undefined);
      return due.isDrained ? 'an earlier run has left it drained' : 'it is up to date';
    },

    disrupts: (due) => (takesDown(due) ? { type: 'restart', server } : undefined),

    async apply(due, _seen, io) {
      if (!takesDown(due)) {
        const blocker = await undrain(workspace, server, io, { wait: true });
        if (blocker) throw blocker;
        return {};
      }
      if (due.packages.length > 0) await runScript('upgrade', io);
      const reboots = await wantsReboot();
      if (reboots) {
        io.progress('rebooting');
        await reboot(workspace.fleet, host, await host.use({}, (session) => session.boot), io);
        if (await wantsReboot())
          workspace.events.warn(`${server.hostname} still wants a reboot. See whether it boots its newest kernel`);
      }
      return { reason: joinReasons(describePackages(due.packages), reboots ? 'rebooted' : undefined) };
    },
  };
}

const takesDown = ({ packages, wantsReboot }: Due): boolean => packages.length > 0 || wantsReboot;

const describePackages = (names: string[]): string | undefined =>
  names.length > 0 ? `${count(names.length, 'package')}: ${list(names, 4)}` : undefined;
