import { isJobPlace } from './place.js';
import type { Journal, Roster, Stored } from './record.js';
import { isInstallRecord, isJournal, isRoster } from './shapes.js';
import { parseVersioned } from './versioned.js';

export interface Observation {
  /** By place. */
  stored: Map<string, Stored<Journal>>;
  /** Workers that another session started, and that still run. */
  workers: { place: string }[];
}

/** Reads the reply to `p_observe`, in which grep has put each line's file before it. */
export function parseObservation(text: string, folders: { home: string; runs: string }): Observation {
  const files = new Map<string, Record<string, string[]>>();
  const workers: Observation['workers'] = [];
  for (const line of text.split('\n')) {
    const worker = /^worker \d+ (\S+)/.exec(line);
    if (worker) workers.push({ place: worker[1] ?? '' });
    const folder = [folders.runs, folders.home].find((each) => line.startsWith(`${each}/`));
    const match =
      folder &&
      /^((?:taskserv|cluster|job)\.[\w.-]+)\/(record|outputs|roster):(.*)$/s.exec(line.slice(folder.length + 1));
    if (!match) continue;
    const [, place = '', file = '', content = ''] = match;
    const lines = files.get(place) ?? {};
    files.set(place, lines);
    (lines[file] ??= []).push(content);
  }
  const stored = new Map<string, Stored<Journal>>();
  for (const [place, lines] of files) {
    try {
      const fits = isJobPlace(place) ? isJournal : isInstallRecord;
      const record = parseVersioned<Journal>(lines.record ?? [], fits, `${folders.home}/${place}/record`);
      const roster = parseVersioned<Roster>(lines.roster ?? [], isRoster, `${folders.home}/${place}/roster`);
      if (record) stored.set(place, { record, roster, outputs: lines.outputs?.join('\n') ?? '' });
    } catch (error) {
      // What another run left of a job is of no use to this one.
      if (!isJobPlace(place)) throw error;
    }
  }
  return { stored, workers };
}
