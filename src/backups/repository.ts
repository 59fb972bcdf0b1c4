// Lists the repository's snapshots: through a server that has restic, or else from this machine.
import { firstErrorOf } from '../base/errors/problems.js';
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { asText } from '../config/references/deferred.js';
import { BACKUPS } from '../config/settings/backups.js';
import { mapChildren } from '../config/yaml/tree.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import type { BackupSettings } from '../../schemas/source/backups.js';
import { askAgent } from './agent.js';
import { parseSnapshots, type Snapshot } from './snapshots.js';

const LOCAL_TIMEOUT_MS = 60_000;

export async function listSnapshots(workspace: Workspace): Promise<Snapshot[]> {
  const { infra, signal } = workspace;
  const servers = (infra.clusters.get(BACKUPS)?.members ?? []).map(({ server }) => server);
  // A folder may be another one on each server.
  const isFolder = asText(infra.settings.backups?.repository).startsWith('/');
  const found = new Map<string, Snapshot>();
  let hasAnswer = false;
  let failure: ProvisioningError | undefined;
  for (const server of servers.filter((each) => isInService(workspace, each))) {
    try {
      for (const each of parseSnapshots(await askAgent(workspace, server, 'list'))) found.set(each.id, each);
      hasAnswer = true;
      if (!isFolder) break;
    } catch (error) {
      signal.throwIfAborted();
      // The other servers would wait as long for a repository that is down.
      if (hasCode(error, 'backup_failed') && !isFolder) throw error;
      failure ??= firstErrorOf(error);
    }
  }
  return hasAnswer ? [...found.values()].sort((a, b) => a.at - b.at) : listFromHere(workspace, failure);
}

async function listFromHere(
  { infra, values, fleet, signal }: Workspace,
  failure: ProvisioningError | undefined,
): Promise<Snapshot[]> {
  const { repository, password, env = {} } = infra.settings.backups as BackupSettings;
  const written = { ...env, RESTIC_REPOSITORY: repository, RESTIC_PASSWORD: password };
  await values.unlock(written);
  const variables = mapChildren(values.resolve(written, fleet.facts), asText) as Record<string, string>;
  values.markSecret(variables.RESTIC_PASSWORD);
  const { execa } = await import('execa');
  const result = await execa('restic', ['snapshots', '--no-lock', '--no-cache', '--json', '--tag', 'format=1'], {
    // The operator's own settings for restic would win over these.
    env: {
      RESTIC_PASSWORD_FILE: undefined,
      RESTIC_PASSWORD_COMMAND: undefined,
      RESTIC_REPOSITORY_FILE: undefined,
      ...variables,
    },
    stdin: 'ignore',
    reject: false,
    timeout: LOCAL_TIMEOUT_MS,
    cancelSignal: signal,
  });
  signal.throwIfAborted();
  if (!result.failed) return parseSnapshots(result.stdout);
  if (result.code === 'ENOENT') {
    throw new ProvisioningError('backup_failed', 'no server can read the repository, and this machine has no restic', {
      details: failure && [failure.message],
      hint: 'Install restic here, or run "provisioning apply" first.',
    });
  }
  const reason = result.timedOut ? 'it does not answer' : (result.stderr.trim().split('\n')[0] ?? '');
  throw new ProvisioningError('backup_failed', `the repository cannot be opened: ${reason}`);
}
