import type { InstallMode } from '../../schemas/source/definitions.js';
import { ProvisioningError } from '../errors/error.js';
import { Problems, Refusal } from '../errors/problems.js';
import { isFolder } from '../library/folder.js';
import { LIMITS } from '../limits.js';
import { positionOf } from '../load/tree.js';
import type { MachineSpec } from '../providers/provider.js';
import { offlineAddresses } from '../render/addresses.js';
import { Renderer, type Rendering } from '../render/renderer.js';
import type { Facts } from '../render/values.js';
import { firstRoleOf, type Install, type Server } from '../settings/infra.js';
import { ownFolderOf } from '../settings/installs.js';
import { variablesOf } from '../settings/variables.js';
import { admits, dependenciesOf } from '../steps/dependencies.js';
import { machineSpecOf } from '../steps/machine-spec.js';
import { storedOf } from '../steps/outputs.js';
import { namedMode } from '../steps/rendering.js';
import type { Run } from '../steps/run.js';

const LOGIN_KEYS = ['ssh', 'network_public_ip', 'network_private_ip'] as const;

/**
 * Everything that can be checked with no network: renders the installs, and resolves what reaching the servers needs.
 * `thorough` also renders a server's own folder that no named mode uses, since the mode in a record may.
 */
export async function checkOffline(
  run: Run,
  subject: { servers: Server[]; installs: Install[]; thorough?: boolean; withoutSecrets?: boolean },
  problems: Problems,
): Promise<Map<Install, Rendering>> {
  const { infra, values } = run;
  const { servers, installs, thorough, withoutSecrets } = subject;
  const lenient = run.phase === 'check';
  const facts: Facts = { lenient: lenient || withoutSecrets, withoutSecrets };
  const renderer = new Renderer(infra, values, offlineAddresses, LIMITS.allRenderedBytes);
  // For `--check`, an address that is not known reads as a placeholder.
  if (lenient)
    facts.address = (server, which) => offlineAddresses.addressesOf(server)[which === 'public_ip' ? 'pub' : 'priv'];
  const forInstalls: Facts = {
    ...facts,
    address: (server, which) =>
      offlineAddresses.addressesOf(server).known ? facts.address?.(server, which) : undefined,
    standIn: facts.address,
  };
  if (!withoutSecrets) await values.unlock(installs.map(variablesOf));

  const checked = new Map<Install, Rendering>();
  for (const install of installs.filter(({ server }) => lenient || !server.maintenance)) {
    const inLibrary = install.package?.profiles.includes(install.profile) ?? false;
    const hasOwn = (thorough === true || lenient || !inLibrary) && isFolder(ownFolderOf(infra, install));
    const usual: InstallMode = !hasOwn ? 'library' : inLibrary ? 'library-server' : 'server';
    const isReported = !install.package && !isFolder(`${infra.folder}/${install.kind}s/${install.name}`);
    const rendering = isReported
      ? undefined
      : problems.attempt(() => renderer.render(install, namedMode(run, install) ?? usual, forInstalls, problems));
    if (rendering && lenient) checked.set(install, rendering);
  }
  for (const server of servers.filter((each) => !each.maintenance)) {
    const keys = lenient
      ? (Object.keys(server.settings).filter((key) => key !== 'taskservs' && key !== 'clusters') as never[])
      : LOGIN_KEYS;
    for (const key of keys) await noting(problems, values.setting(server, key, { lenient, early: true }));
  }
  for (const account of new Set(lenient ? [] : servers.map((server) => server.account)))
    await noting(problems, values.accountSettings(account));

  const admitting = [...infra.clusters.values()].filter((cluster) => admits(infra, cluster));
  const founders = admitting.flatMap((cluster) =>
    firstRoleOf(cluster)
      .slice(0, 1)
      .map((first) => [cluster, first] as const),
  );
  problems.attempt(() => dependenciesOf(infra, new Map(founders)));
  return checked;
}

/**
 * Refuses a mistake in a server's own folder that no flag or setting names, but the mode in its record does.
 * Only a server whose folder has a mistake is asked for its record.
 */
export async function checkRecordedModes(run: Run): Promise<void> {
  const { infra, values } = run;
  const renderer = new Renderer(infra, values, offlineAddresses, LIMITS.allRenderedBytes);
  const problems = new Problems();
  const check = async (install: Install): Promise<void> => {
    const trial = new Problems();
    trial.attempt(() => renderer.render(install, 'server', {}, trial));
    if (trial.size === 0) return;
    const stored = await storedOf(run, install).catch(() => undefined);
    if (stored) problems.attempt(() => renderer.render(install, stored.record.mode, {}, problems));
  };
  const unnamed = [...run.installs].filter((install) => !install.server.maintenance && !namedMode(run, install));
  await Promise.all(unnamed.filter((install) => isFolder(ownFolderOf(infra, install))).map(check));
  problems.throwIfAny();
}

/** Before anything is created: the key must work, and the providers must offer what the settings ask for. */
export async function checkCreatable(run: Run, servers: Server[]): Promise<void> {
  const problems = new Problems();
  const specs = new Map<Server['account'], Map<string, [Server, MachineSpec]>>();
  for (const server of servers) {
    const spec = await noting(problems, machineSpecOf(run, server, { ...run.fleet.facts, early: true }));
    if (spec)
      specs.set(
        server.account,
        (specs.get(server.account) ?? new Map<string, never>()).set(server.hostname, [server, spec]),
      );
  }
  for (const [account, byHostname] of specs) {
    const objections = await run.fleet
      .accountOf({ account })
      .checkCatalogue([...byHostname.values()].map(([, spec]) => spec));
    for (const { hostname, key, message, hint } of objections) {
      const settings = byHostname.get(hostname)?.[0].settings ?? {};
      problems.add('invalid_server', message, {
        position: positionOf(settings, key in settings ? key : 'hostname'),
        hint,
      });
    }
  }
  problems.throwIfAny();
}

async function noting<Result>(problems: Problems, work: Promise<Result>): Promise<Result | undefined> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof ProvisioningError) && !(error instanceof Refusal)) throw error;
    return problems.attempt(() => {
      throw error;
    });
  }
}
