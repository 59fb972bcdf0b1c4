// What it takes to get from an install's record to what the settings say. All of this is pure.
import isOlder from 'semver/functions/lt.js';
import type { Change } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { changedKeys, type InstallDigest } from '../render/digest.js';
import { finishedVersionOf, isInstalled, type InstallRecord } from '../remote/runner/record.js';
import { describeFinding, type Finding } from '../remote/runner/survey.js';
import { list } from '../base/text/words.js';

/** How a server that is no member yet gets into a cluster with a roster. */
export type Entry = 'founds' | 'joins';

export interface InstallFacts {
  record: InstallRecord | undefined;
  /** What a record of the install as rendered now would say. */
  wanted: InstallDigest;
  packageName: string;
  entry?: Entry;
  /** What depends on a value that is not known yet. Missing if all is known. */
  unknown?: { variables: string[]; files: ReadonlySet<string>; address: boolean };
  /** True if a script of an earlier run was still going, and this run can carry that attempt on. */
  canTakeOver?: boolean;
  hasDamagedOutputs?: boolean;
  lacksFetchedFiles?: boolean;
  isForced?: boolean;
  drift?: Finding[];
  /** Its former name, while its record still lies under that. */
  renamedFrom?: string;
  runsBeforeRollout?: boolean;
  allowsDowngrade?: boolean;
}

export type Cause =
  | { type: keyof typeof WORDS }
  | { type: 'version' | 'profile' | 'role' | 'folders'; from: string | null; to: string | null }
  | { type: 'variables' | 'files'; names: string[] }
  | { type: 'drift'; findings: Finding[] }
  | { type: 'renamed'; name: string };

export interface InstallChange extends Change {
  causes: Cause[];
  entry?: Entry;
}

export function decideInstall(facts: InstallFacts): InstallChange {
  const change = decideScripts(facts);
  const { renamedFrom: name, runsBeforeRollout } = facts;
  if (runsBeforeRollout && change.action !== 'none') change.causes.push({ type: 'beforeRollout' });
  if (name === undefined) return change;
  const action = change.action === 'create' ? 'create' : 'update';
  return { ...change, action, causes: [{ type: 'renamed', name }, ...change.causes] };
}

/** True for a change that runs no script, and only moves the record to its new name. */
export const isOnlyRenamed = ({ causes }: InstallChange): boolean =>
  causes.length === 1 && causes[0]?.type === 'renamed';

function decideScripts(facts: InstallFacts): InstallChange {
  const { record, wanted, entry } = facts;
  const update = (type: keyof typeof WORDS): InstallChange => ({ action: 'update', causes: [{ type }] });
  if (record && facts.canTakeOver)
    return { action: record.installed ? 'update' : 'create', causes: [{ type: 'takenOver' }] };
  // Whatever record a newcomer has is from an earlier membership, and does not count.
  if (!record || entry) return { action: 'create', causes: [{ type: entry ?? 'new' }], entry };
  if (!facts.allowsDowngrade) refuseDowngrade(record, facts);

  const causes = differences(record, facts);
  if (record.removing) causes.unshift({ type: 'removalUnfinished' });
  else if (record.state !== 'done') causes.unshift({ type: 'unfinished' });
  if (facts.drift?.length) causes.push({ type: 'drift', findings: facts.drift });
  if (causes.length > 0) return { action: isInstalled(record) ? 'update' : 'create', causes };
  if (facts.hasDamagedOutputs) return update('outputsDamaged');
  if (facts.isForced) return update('forced');
  if (facts.lacksFetchedFiles) return update('notFetched');
  if (facts.unknown) return { action: 'unknown', causes: [] };
  return wanted.digest === record.digest ? { action: 'none', causes: [] } : update('digest');
}

function refuseDowngrade(record: InstallRecord, { wanted: { version }, packageName }: InstallFacts): void {
  const installed = record.package === packageName ? finishedVersionOf(record) : null;
  if (installed === null || version === null || !isOlder(version, installed)) return;
  throw new ProvisioningError('downgrade', `${installed} is installed, and the library has the older ${version}`, {
    hint: 'Update the library, or pass --allow-downgrade.',
  });
}

/** How an install differs from its record, as far as is known. */
function differences(record: InstallRecord, { wanted, unknown }: InstallFacts): Cause[] {
  const labels = [
    { type: 'version', from: record.version, to: wanted.version },
    { type: 'profile', from: record.profile, to: wanted.profile },
    { type: 'role', from: record.role, to: wanted.role },
    { type: 'folders', from: record.halves.join('+'), to: wanted.halves.join('+') },
  ] as const;
  const causes: Cause[] = labels.filter(({ from, to }) => from !== to);

  const variables = changedKeys(record.parts.vars, wanted.parts.vars).filter(
    (name) => !unknown?.variables.includes(name),
  );
  if (variables.length > 0) causes.push({ type: 'variables', names: variables });

  // A folder that comes or goes with the mode is named above, so its files are not.
  const inBoth = record.halves.filter((source) => wanted.halves.includes(source));
  const files = changedKeys(record.parts.files, wanted.parts.files)
    .filter((path) => !unknown?.files.has(path) || !(path in record.parts.files))
    .filter((path) => inBoth.some((source) => path.startsWith(`${source}/`)))
    .map((path) => (wanted.halves.length > 1 ? path : path.slice(path.indexOf('/') + 1)));
  if (files.length > 0) causes.push({ type: 'files', names: files });

  if (!unknown?.address && record.parts.addresses !== wanted.parts.addresses) causes.push({ type: 'address' });
  return causes;
}

/**
 * Whether all that differs can stem from another server's coming or going: the package's own files are the same, and
 * `refersToIt` holds for each variable that has changed.
 */
export function followsFromServer(
  { record, wanted }: InstallFacts,
  refersToIt: (variable: string) => boolean,
): boolean {
  if (record?.state !== 'done') return false;
  const own = ({ parts, version, profile, role }: InstallDigest): string =>
    [parts.source, parts.addresses, version, profile, role].join();
  return own(record) === own(wanted) && changedKeys(record.parts.vars, wanted.parts.vars).every(refersToIt);
}

const WORDS = {
  new: 'new',
  founds: 'starts the cluster',
  joins: 'joins the cluster',
  takenOver: 'reattached to the script of an earlier run',
  unfinished: 'its last run did not finish',
  removalUnfinished: 'its removal did not finish',
  outputsDamaged: 'its outputs are damaged',
  forced: 'forced',
  notFetched: 'its files are not here',
  address: 'its address changed',
  digest: 'its digest changed',
  serverStopped: 'its server is stopped',
  beforeRollout: 'before_rollout runs first',
  otherChange: 'it has another change pending',
};

export function describeCause(cause: Cause): string {
  if (cause.type === 'drift') return `drift: ${list(cause.findings.map(describeFinding))}`;
  if (cause.type === 'renamed') return `renamed from ${cause.name}`;
  if ('from' in cause) return `${cause.type} ${cause.from ?? 'none'} → ${cause.to ?? 'none'}`;
  if (!('names' in cause)) return WORDS[cause.type];
  if (cause.type === 'files') return `${list(cause.names)} changed`;
  return `${cause.names.length === 1 ? 'variable' : 'variables'} ${list(cause.names)} changed`;
}
