// Refuses a package on a system that its manifest's `platforms` does not name.
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { list } from '../base/text/words.js';
import type { Install, Server } from '../config/settings/infra.js';
import { matcherOfAny, presentInstalls } from '../config/settings/select.js';
import { readRecords, type Workspace } from '../hosts/workspace.js';

/** The images whose name at every provider is also their ID-VERSION_ID. */
const TELLING_IMAGE = /^(debian|ubuntu|fedora)-(\d+(?:\.\d+)?)$/;

/**
 * Checks all that can be known before the first change. `made` are the servers that would be made or replaced.
 * A new server whose image does not tell its system is checked by `expectPlatform`, before anything is installed on it.
 */
export async function checkPlatforms(workspace: Workspace, installs: Install[], made: Server[]): Promise<void> {
  const problems = new Problems();
  const doubtful: Install[] = [];
  for (const install of new Set([...installs, ...presentInstalls(made)])) {
    const { server } = install;
    if (!install.package?.manifest.platforms || server.maintenance) continue;
    const [, id, version] = TELLING_IMAGE.exec(await imageOf(workspace, server)) ?? [];
    if (made.includes(server)) {
      const mistake = id && mistakeIn(install, [`${id}-${version}`, ...(id === 'ubuntu' ? ['like-debian'] : [])]);
      if (mistake) problems.include(mistake);
    } else if (!id || mistakeIn(install, [`${id}-0`])) {
      // A server that exists may run another version than its image, so it is asked unless any version would do.
      doubtful.push(install);
    }
  }
  const running = doubtful.filter(({ server }) => workspace.fleet.knownMachine(server)?.state !== 'stopped');
  await readRecords(workspace, [...new Set(running.map(({ server }) => server))]);
  for (const install of running) problems.attempt(() => expectPlatform(workspace, install));
  problems.throwIfAny();
}

/** Throws if its server has been reached, and runs another system. */
export function expectPlatform({ hosts }: Workspace, install: Install): void {
  const { os } = hosts.of(install.server);
  if (!os) return;
  const own = os.version ? `${os.id}-${os.version}` : os.id;
  const mistake = mistakeIn(install, [own, ...os.like.map((id) => `like-${id}`)]);
  if (mistake) throw mistake;
}

async function imageOf({ values }: Workspace, { settings, account }: Server): Promise<string> {
  const image = settings.image ?? account.type.defaults?.(await values.accountSettings(account)).image;
  return typeof image === 'string' ? image : '';
}

/** `names` are all that the system goes by, its own first. */
function mistakeIn(install: Install, names: string[]): ProvisioningError | undefined {
  const platforms = install.package?.manifest.platforms ?? [];
  if (names.some(matcherOfAny(platforms))) return undefined;
  const message = `${install.packageName} does not run on ${names[0]}, the system of ${install.server.hostname}`;
  const hint = `Its \`platforms\` are ${list(platforms, 8)}.`;
  return new ProvisioningError('wrong_platform', message, { position: install.locate(), hint });
}
