import type { InstallRecord, JobRecord, Roster } from '../../../schemas/source/record.js';

export type * from '../../../schemas/source/record.js';

export const RECORD_FORMAT = 1;

/** What a server holds in one place. */
export interface Stored<Kind extends JobRecord = InstallRecord> {
  record: Kind;
  /** The text of its $PROVISIONING_OUTPUT. */
  outputs: string;
  roster?: Roster;
}

export const isInstalled = (record: InstallRecord | undefined): boolean =>
  record !== undefined && (record.installed || record.state === 'done');

/** The version that last finished installing. An upgrade that failed does not count. */
export const finishedVersionOf = (record: InstallRecord): string | null =>
  record.state === 'done' ? record.version : (record.previousVersion ?? null);

/** True for a record's key that says that a script has succeeded. */
export const isRanKey = (key: string): boolean => key.startsWith('ran:');
