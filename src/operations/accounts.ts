import type { Step } from '../graph/step.js';
import type { KeptVolume } from '../providers/provider.js';
import type { Server } from '../settings/infra.js';
import type { Run } from '../steps/run.js';

/**
 * Has each account remove what its servers shared, and lists the volumes that are still paid for. Those kept earlier
 * belong to other servers than the ones selected, so they go only with `deleteVolumes`, for a command that names all.
 */
export async function releaseAccounts(
  run: Run,
  accounts: Iterable<Server['account']>,
  deleteVolumes = false,
): Promise<KeptVolume[]> {
  if (run.phase !== 'apply' || run.signal.aborted) return [];
  const asked = [...new Set(accounts)].filter((account) => !run.fleet.failureOf({ account }));
  const kept = await Promise.all(
    asked.map(async (declaration) => {
      const account = run.fleet.accountOf({ account: declaration });
      await account.release({ deleteVolumes });
      return account.keptVolumes();
    }),
  );
  return kept.flat();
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
