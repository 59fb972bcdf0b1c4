// Refuses a package on a system that its manifest's `platforms` does not name.
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { list } from '../base/text/words.js';
import type { Install, Server } from '../config/settings/infra.js';
import { matcherOfAny } from '../config/settings/select.js';
import { readRecords, type Workspace } from '../hosts/workspace.js';

/** The images whose name at every provider is also their ID-VERSION_ID. */
const TELLING_IMAGE = /^(debian-\d+|ubuntu-\d+\.\d+|fedora-\d+)$/;

/**
 * Checks all that can be known before the first change. `made` are the servers that would be made or replaced.
 * A new server whose image does not tell its system is checked by `expectPlatform`, before anything is installed on it.
 */
export async function checkPlatforms(workspace: Workspace, installs: Install[], made: Server[]): Promise<void> {
  const problems = new Problems();
  const doubtful: Install[] = [];
  for (const install of installs) {
    const { server } = install;
    if (!install.package?.manifest.platforms || server.maintenance) continue;
    const { image } = server.settings;
    if (typeof image !== 'string' || !TELLING_IMAGE.test(image)) {
      if (!made.includes(server)) doubtful.push(install);
      continue;
    }
    const mistake = mistakeIn(install, image.startsWith('ubuntu') ? [image, 'like-debian'] : [image]);
    if (mistake && made.includes(server)) problems.include(mistake);
    // A server that exists may run another system than its image, so the server itself is asked.
    else if (mistake) doubtful.push(install);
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

/** `names` are all that the system goes by, its own first. */
function mistakeIn(install: Install, names: string[]): ProvisioningError | undefined {
  const platforms = install.package?.manifest.platforms ?? [];
  if (names.some(matcherOfAny(platforms))) return undefined;
  const message = `${install.packageName} does not run on ${names[0]}, the system of ${install.server.hostname}`;
  const hint = `Its \`platforms\` are ${list(platforms, 8)}.`;
  return new ProvisioningError('wrong_platform', message, { position: install.locate(), hint });
}
