// `on_failure: rollback`, on the server where the update has failed. planner/rollback.ts does the other servers.
import { hasCode, messageOf, toProvisioningError } from '../base/errors/error.js';
import type { Install } from '../config/settings/infra.js';
import type { Io } from '../engine/unit.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Packages } from './packages.js';
import { putBack } from './put-back.js';

/** `before` is the record that the update has replaced. Returns the error to report, if it has tried a rollback. */
export async function revertUpdate(
  { workspace, releases }: Packages,
  install: Install,
  before: InstallRecord,
  error: unknown,
  io: Io,
): Promise<Error | undefined> {
  if ((install.entry.on_failure ?? install.package?.manifest.on_failure) !== 'rollback') return undefined;
  const codes = [
    'script_failed',
    'script_timeout',
    'script_stopped',
    'script_vanished',
    'unhealthy',
    'invalid_output',
  ] as const;
  const record = workspace.hosts.of(install.server).record(installPlace(install));
  const hasBegun = record !== undefined && (record.attempt !== before.attempt || before.state !== 'done');
  if (!hasBegun || !record.installed || !hasCode(error, ...codes)) return undefined;

  const failure = toProvisioningError(error);
  const [lastGood] = record.earlier ?? [];
  if (!lastGood) return failure.with({ message: `${failure.message}; its server has kept no install to put back` });
  // A repair that fails has nothing else to go back to.
  if (lastGood.digest === record.digest) return undefined;
  releases.failed.set(install, lastGood.release?.at === record.release?.at ? undefined : record.release);
  const progress = (message: string): void => io.progress(`rolling back: ${message}`);
  try {
    // The step's last lines of output are shown with its error, and must stay those of what has failed.
    await putBack(workspace, install, lastGood, { signal: io.signal, progress, output: () => undefined });
    return failure.with({ message: `${failure.message}; rolled back to the last good install` });
  } catch (second) {
    return failure.with({
      message: `${failure.message}; the rollback failed too: ${messageOf(second)}`,
      hint: `"provisioning logs ${install.name} --server ${install.server.hostname} --remote" has the rollback's output.`,
    });
  }
}
