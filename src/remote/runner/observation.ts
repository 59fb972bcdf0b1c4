import * as validators from '#validators';
import { isInstallPlace } from './place.js';
import type { JobRecord, Roster, Stored } from './record.js';
import { parseVersioned } from './versioned.js';

export interface Observation {
  /** By place. */
  stored: Map<string, Stored<JobRecord>>;
  /** Workers that another session started, and that still run. */
  workers: { place: string }[];
}

/**
 * Reads the reply to the request `observe`: the names of the files, then the numbered lines of each in turn.
 * Returns undefined if a file went away while it was read, since the lines then no longer match the names.
 */
export function parseObservation(text: string, home: string): Observation | undefined {
  const workers: Observation['workers'] = [];
  const names: { place: string; file: string }[] = [];
  const contents: string[][] = [];
  for (const line of text.split('\n')) {
    const [, number, content = ''] = /^(\d+):(.*)$/s.exec(line) ?? [];
    if (number === '1') contents.push([]);
    if (number !== undefined) {
      contents.at(-1)?.push(content);
      continue;
    }
    const [word, first = '', second = ''] = line.split(' ');
    if (word === 'worker') workers.push({ place: second });
    if (word === 'file') names.push({ place: first, file: second });
  }
  if (names.length !== contents.length) return undefined;

  const files = new Map(names.map(({ place, file }, index) => [`${place}/${file}`, contents[index]]));
  const stored = new Map<string, Stored<JobRecord>>();
  for (const place of new Set(names.map(({ place }) => place))) {
    if (!/^(taskserv|cluster|hook|job)\.[\w.-]+$/.test(place)) continue;
    const lines = (file: string): string[] => files.get(`${place}/${file}`) ?? [];
    try {
      const { validate } = isInstallPlace(place) ? validators.installRecord : validators.jobRecord;
      const record = parseVersioned<JobRecord>(lines('record'), validate, `${home}/${place}/record`);
      const roster = parseVersioned<Roster>(lines('roster'), validators.roster.validate, `${home}/${place}/roster`);
      if (record) stored.set(place, { record, roster, outputs: lines('outputs').join('\n') });
    } catch (error) {
      // Ignore a damaged record of a one-off job. It is another run's, and this run does not need it.
      if (isInstallPlace(place)) throw error;
    }
  }
  return { stored, workers };
}
