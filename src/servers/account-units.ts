import { readingUnit } from '../engine/simple-units.js';
import type { Links, Unit } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import type { KeptVolume } from '../providers/provider.js';
import type { AccountDeclaration } from '../config/settings/infra.js';
import { list } from '../base/text/words.js';

const linksOf = ({ name }: AccountDeclaration, quiet?: boolean): Links => ({
  id: `account/${name}`,
  info: { kind: 'account', name, quiet },
});

/** A failing unit for each account that could not be asked, since what it holds is then unknown. */
export function accountFailures({ fleet }: Workspace, accounts: AccountDeclaration[]): Unit[] {
  const failed = accounts.filter((account) => fleet.failureOf({ account }));
  return failed.map((account) => readingUnit(linksOf(account), () => fleet.accountOf({ account })));
}

export interface Release {
  units: Unit[];
  /** The volumes that are still paid for, once the units have run. */
  keptVolumes(): KeptVolume[];
}

/**
 * Has each account remove what its servers shared, once the units `after` have ended. Volumes that were kept earlier
 * belong to no selected server, so `deleteKept` is only for a command that names all servers.
 */
export async function releaseAccounts(
  workspace: Workspace,
  accounts: AccountDeclaration[],
  after: Links[],
  deleteKept = false,
): Promise<Release> {
  const { fleet, driver } = workspace;
  const asked = [...new Set(accounts)].filter((account) => !fleet.failureOf({ account }));
  const kept: KeptVolume[][] = asked.map(() => []);
  const unitOf = async (declaration: AccountDeclaration, index: number): Promise<Unit> => {
    const account = (): ReturnType<typeof fleet.accountOf> => fleet.accountOf({ account: declaration });
    const listed = deleteKept ? await driver.unlessOffline(() => account().keptVolumes()) : undefined;
    const doomed = listed ?? [];
    const names = doomed.map(({ name, hostname }) => `${name} of ${hostname}`);
    return {
      ...linksOf(declaration, doomed.length === 0),
      after: after.map(({ id }) => id),
      losses: doomed.map(({ hostname }, at) => ({
        text: `delete the kept volume ${names[at]}`,
        isData: true,
        hostname,
      })),
      observe: () => undefined,
      decide: () => ({ action: doomed.length > 0 ? 'delete' : 'none' }),
      describe: () => (doomed.length > 0 ? `its kept volumes: ${list(names, names.length)}` : undefined),
      async apply() {
        await account().release({ deleteVolumes: deleteKept });
        kept[index] = await account().keptVolumes();
      },
    };
  };
  return { units: await Promise.all(asked.map(unitOf)), keptVolumes: () => kept.flat() };
}
