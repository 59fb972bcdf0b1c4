// Finds the mistakes in packages before any server is changed.
import type { InstallMode } from '../../schemas/source/definitions.js';
import { Problems } from '../base/errors/problems.js';
import { readInstall } from '../hosts/workspace.js';
import { isFolder } from '../config/library/folder.js';
import { LIMITS } from '../base/limits.js';
import { offlineAddresses } from '../render/addresses.js';
import { Renderer, type RenderedInstall } from '../render/renderer.js';
import type { Facts } from '../render/values.js';
import { firstRoleOf, type Cluster, type Infra, type Install } from '../config/settings/infra.js';
import { ownFolderOf } from '../config/settings/installs.js';
import { variablesOf } from '../config/settings/variables.js';
import { checkNamedScripts } from './action.js';
import { checkScripts } from './check-scripts.js';
import { dependenciesOf, hasRoster } from './dependencies.js';
import type { Packages } from './packages.js';

interface CheckOptions {
  /** Leaves unknown whatever is not at hand, as an offline command does. */
  lenient?: boolean;
  /** Decrypts nothing. */
  withoutSecrets?: boolean;
}

/** Renders the installs with no network, and looks for a cycle. Only a lenient check returns what it rendered. */
export async function checkPackages(
  packages: Packages,
  installs: Iterable<Install>,
  problems: Problems,
  { lenient = packages.workspace.values.offline, withoutSecrets }: CheckOptions = {},
): Promise<Map<Install, RenderedInstall>> {
  const { infra, values } = packages.workspace;
  const renderer = new Renderer(infra, values, offlineAddresses, LIMITS.allRenderedBytes);
  const facts: Facts = { lenient: lenient || withoutSecrets, withoutSecrets };
  if (lenient) {
    // An address that is not known reads as a placeholder.
    facts.standIn = (server, which) => offlineAddresses.addressesOf(server)[which === 'public_ip' ? 'pub' : 'priv'];
    facts.address = (server, which) =>
      offlineAddresses.addressesOf(server).known ? facts.standIn?.(server, which) : undefined;
  }
  if (!withoutSecrets) await values.unlock([...installs].map(variablesOf));

  const checked = new Map<Install, RenderedInstall>();
  for (const install of installs) {
    // Loading has reported a package that is nowhere.
    const isReported = !install.package && !isFolder(`${infra.folder}/${install.kind}s/${install.name}`);
    if (isReported || (install.server.maintenance && !lenient)) continue;
    const mode = packages.namedMode(install) ?? likelyMode(infra, install, lenient);
    const rendering = problems.attempt(() => renderer.render(install, mode, facts, problems));
    if (rendering) checkNamedScripts(rendering, problems);
    if (rendering && lenient) checked.set(install, rendering);
    for (const warning of rendering?.warnings ?? []) packages.workspace.events.warn(warning);
  }
  if (values.offline) await checkScripts(packages.workspace, checked.values(), problems);

  const founders = new Map<Cluster, Install>();
  for (const cluster of infra.clusters.values()) {
    const [first] = firstRoleOf(cluster);
    if (first && hasRoster(infra, cluster)) founders.set(cluster, first);
  }
  problems.attempt(() => dependenciesOf(infra, founders));
  return checked;
}

/** With `withOwn`, a server's own folder is included if there is one, since the mode in its record may use it. */
function likelyMode(infra: Infra, install: Install, withOwn: boolean): InstallMode {
  const inLibrary = install.package?.profiles.includes(install.profile) ?? false;
  if ((inLibrary && !withOwn) || !isFolder(ownFolderOf(infra, install))) return 'library';
  return inLibrary ? 'library-server' : 'server';
}

/**
 * Refuses a mistake in a server's own folder that no flag or setting names, but the mode in its record does.
 * Only a server whose folder has a mistake is asked for its record.
 */
export async function checkRecordedModes(packages: Packages): Promise<void> {
  const { workspace } = packages;
  const { infra, values } = workspace;
  const renderer = new Renderer(infra, values, offlineAddresses, LIMITS.allRenderedBytes);
  const problems = new Problems();
  const check = async (install: Install): Promise<void> => {
    const trial = new Problems();
    trial.attempt(() => renderer.render(install, 'server', {}, trial));
    if (trial.size === 0) return;
    const stored = await readInstall(workspace, install).catch(() => undefined);
    if (stored) problems.attempt(() => renderer.render(install, stored.record.mode, {}, problems));
  };
  const unnamed = [...packages.selected].filter(
    (install) => !install.server.maintenance && !packages.namedMode(install),
  );
  await Promise.all(unnamed.filter((install) => isFolder(ownFolderOf(infra, install))).map(check));
  problems.throwIfAny();
}
