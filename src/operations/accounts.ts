import type { Step, StepResult } from '../graph/step.js';
import type { KeptVolume } from '../providers/provider.js';
import type { Server } from '../settings/infra.js';
import type { Run } from '../steps/run.js';
import { UNCHANGED } from '../steps/trivial.js';

/**
 * Has each account remove what its servers shared, and lists the volumes that are still paid for. Those kept earlier
 * belong to other servers than the ones selected, so they go only with `deleteVolumes`, for a command that names all.
 */
export async function releaseAccounts(
  run: Run,
  accounts: Iterable<Server['account']>,
  deleteVolumes = false,
): Promise<{ keptVolumes: KeptVolume[]; failures: StepResult[] }> {
  if (run.phase !== 'apply' || run.signal.aborted) return { keptVolumes: [], failures: [] };
  const asked = [...new Set(accounts)].filter((account) => !run.fleet.failureOf({ account }));
  const kept: KeptVolume[][] = asked.map(() => []);
  const steps = asked.map((declaration, index): Step => ({
    id: `account/${declaration.name}`,
    info: { kind: 'account', name: declaration.name, quiet: true },
    run: async () => {
      const account = run.fleet.accountOf({ account: declaration });
      await account.release({ deleteVolumes });
      kept[index] = await account.keptVolumes();
      return UNCHANGED;
    },
  }));
  const failures = await run.events.run(steps, run.signal, false);
  return { keptVolumes: kept.flat(), failures };
}

/** A step for each account that could not be asked, since what it holds is then unknown. */
export function accountFailures(run: Run): Step[] {
  return [...run.infra.accounts.values()].flatMap((account) => {
    const failure = run.phase === 'check' ? undefined : run.fleet.failureOf({ account });
    return failure
      ? [
          {
            id: `account/${account.name}`,
            info: { kind: 'account', name: account.name },
            run: () => Promise.reject(failure),
          },
        ]
      : [];
  });
}
