import { existsSync } from 'node:fs';
import isOlder from 'semver/functions/lt.js';
import { ProvisioningError } from '../errors/error.js';
import type { Action, Outcome } from '../graph/step.js';
import { referencesIn } from '../load/references/deferred.js';
import { changedKeys, differences, fingerprintOf, identify, type Identity } from '../render/digest.js';
import { keptOf } from '../render/environment.js';
import type { Rendering } from '../render/renderer.js';
import { hasDamagedOutputs } from '../runner/outputs.js';
import { installPlace, randomId } from '../runner/place.js';
import { finishedVersionOf, isInstalled, type InstallRecord, type Stored } from '../runner/record.js';
import type { Infra, Install } from '../settings/infra.js';
import { variablesOf } from '../settings/variables.js';
import { childOf } from '../load/tree.js';
import { resolvePath } from '../text/path.js';
import { list } from '../text/words.js';
import { readKept } from './kept.js';
import type { Run } from './run.js';

/** What it takes to get from a record to a rendering. */
export interface Change {
  rendering: Rendering;
  record: InstallRecord | undefined;
  identity: Identity;
  action: Action;
  reason: string | undefined;
}

export function fetchFolderOf({ folder }: Infra, { entry, server, name }: Install): string {
  return resolvePath(folder, entry.target_save_path ?? `fetched/${server.hostname}/${name}`);
}

/** `joins` says how a newcomer gets into its cluster, and so that whatever record it has does not count. */
export function decide(run: Run, rendering: Rendering, stored: Stored | undefined, joins: string | undefined): Change {
  const record = stored?.record;
  const { install, mode, unknown } = rendering;
  const identity = identify(rendering, record?.salt ?? randomId() + randomId() + randomId());
  const change = (action: Action, ...reasons: (string | false | undefined)[]): Change => {
    const reason = [...reasons, rendering.note].filter(Boolean).join('; ');
    return { rendering, record, identity, action, reason: reason || undefined };
  };
  const pending = unknown.length > 0 && `${list(unknown, 2)} ${unknown.length === 1 ? 'is' : 'are'} not known yet`;
  if (!record || joins !== undefined) return change('create', joins ?? 'new', pending);
  if (!run.options.allowDowngrade) refuseDowngrade(install, record, identity);
  const known = differences(record, identity, rendering);
  const isDue = record.removing
    ? 'its removal did not finish'
    : record.state !== 'done' && 'its last run did not finish';
  if (known.length > 0 || isDue) return change(isInstalled(record) ? 'update' : 'create', isDue, ...known, pending);
  if (stored && hasDamagedOutputs(stored)) return change('update', 'its outputs are damaged', pending);
  if (run.options.force && run.named.has(install)) return change('update', 'forced', pending);
  if (mode === 'getfile' && !existsSync(fetchFolderOf(run.infra, install)))
    return change('update', 'its files are not here', pending);
  if (pending) return change('unknown', pending);
  return identity.digest === record.digest ? change('none') : change('update', 'its digest changed');
}

function refuseDowngrade(install: Install, record: InstallRecord, { version }: Identity): void {
  const installed = record.package === install.packageName ? finishedVersionOf(record) : null;
  if (installed === null || version === null || !isOlder(version, installed)) return;
  throw new ProvisioningError('downgrade', `${installed} is installed, and the library has the older ${version}`, {
    hint: 'Update the library, or pass --allow-downgrade.',
  });
}

/** Whether all that differs can stem from another server having been replaced. */
export function followsFromReplacement({ rendering, record, identity }: Change, hostname: string): boolean {
  if (record?.state !== 'done') return false;
  const written = variablesOf(rendering.install);
  const namesIt = (name: string): boolean =>
    referencesIn(childOf(written, name)).some(({ path }) => path[0] === 'servers' && path[1] === hostname);
  const fixed = ({ parts, version, profile, role }: Identity): string =>
    [parts.source, parts.addresses, version, profile, role].join();
  return fixed(record) === fixed(identity) && changedKeys(record.parts.vars, identity.parts.vars).every(namesIt);
}

export async function plannedOutcome(run: Run, { rendering, record, action, reason }: Change): Promise<Outcome> {
  const { install } = rendering;
  const library = install.package?.library;
  if (action === 'none') return { action, status: 'unchanged', reason, library };
  const secrets = run.values.secretsIn(rendering.vars);
  const { shown } = keptOf(rendering, secrets);
  const sources = rendering.sources.map(({ source, files }) => [
    source,
    files.map(({ path, executable, hash }) => [path, executable, hash]),
  ]);
  const fromFiles = referencesIn(variablesOf(install)).some(({ path }) => path[0] === 'secrets');
  const fingerprint = fingerprintOf([shown, sources, record?.attempt, fromFiles && run.values.secretsFingerprint()]);
  let diff: string | undefined;
  if (run.options.diff) {
    const before = record ? (await readKept(run, install.server, installPlace(install), record)).shown : {};
    diff = (await import('../render/diff.js')).diffOf(before, shown);
  }
  return { action, status: 'planned', reason, library, fingerprint, diff };
}
