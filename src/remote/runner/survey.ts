// Reads the reply to the request `survey`, and says how an install's watched things differ. All of this is pure.

/** One way in which a server is not as an install left it. */
export type Finding =
  | { type: 'file'; name: string; how: 'changed' | 'missing' | 'added' }
  | { type: 'mode' | 'owner'; name: string; from: string; to: string }
  | { type: 'command'; name: string }
  /** One that is running is no longer enabled. */
  | { type: 'unit'; name: string; state: string; isRunning?: true }
  | { type: 'check'; name: string };

interface FileState {
  /** As `ls` prints it, such as -rw-r--r--. */
  mode: string;
  owner: string;
  /** Stands for a file's bytes, or a link's target. */
  content: string;
}

/** What watch.sh has described. */
export interface Watched {
  files: Map<string, FileState>;
  /** What each command printed, by its label. */
  commands: Map<string, string>;
  units: Map<string, { state: string; enabled: string }>;
}

export interface Survey {
  was: Watched;
  now: Watched;
  /** The units of the manifest's services. */
  services: Watched['units'];
  certificates: { path: string; base64: string }[];
  /** Why certificates could not be had or renewed. */
  certificateErrors: string[];
}

const LISTED = /^([-a-z][-\w]{9})\S* +\d+ +(\d+) +(\d+) +([\d, ]+?) [A-Z][a-z]{2} +\d+ +[\d:]+ (\/.*)$/s;

/** By place. */
export function parseSurvey(text: string): Map<string, Survey> {
  const places = new Map<string, Map<string, string[]>>();
  let parts = new Map<string, string[]>();
  let lines: string[] = [];
  for (const line of text.split('\n')) {
    const [, word, name = ''] = /^(place|part) (\S+)$/.exec(line) ?? [];
    if (word === 'place') places.set(name, (parts = places.get(name) ?? new Map<string, string[]>()));
    else if (word === 'part') parts.set(name, (lines = []));
    else lines.push(line);
  }
  // The place `all` has the plain files of all installs, which are looked at together.
  const all = places.get('all');
  places.delete('all');
  const plain = {
    files: parseWatched(all?.get('now') ?? [], []).files,
    certificates: parseCertificates(all?.get('certificates') ?? []),
  };
  return new Map([...places].map(([place, own]) => [place, surveyOf((name) => own.get(name) ?? [], plain)]));
}

interface PlainFiles {
  files: Watched['files'];
  /** By path, in base64. */
  certificates: Map<string, string>;
}

function parseCertificates(lines: string[]): PlainFiles['certificates'] {
  const certificates = new Map<string, string>();
  for (const line of lines) {
    const [, base64, path = ''] = /^(\S+) (\/.*)$/.exec(line) ?? [];
    if (base64) certificates.set(path, base64);
  }
  return certificates;
}

function surveyOf(part: (name: string) => string[], plain: PlainFiles): Survey {
  const labels = part('list').flatMap((line) => /^command ([^:]+): /.exec(line)?.[1] ?? []);
  const certificates = parseCertificates(part('certificates'));
  const now = parseWatched(part('now'), labels);
  for (const path of part('list')) {
    const file = plain.files.get(path);
    if (file) now.files.set(path, file);
    const certificate = plain.certificates.get(path);
    if (certificate) certificates.set(path, certificate);
  }
  return {
    was: parseWatched(part('was'), labels),
    now,
    services: parseWatched(part('services'), []).units,
    certificates: [...certificates].map(([path, base64]) => ({ path, base64 })),
    certificateErrors: part('errors').flatMap((line) => /^error (.*)$/s.exec(line)?.[1] ?? []),
  };
}

function parseWatched(lines: string[], labels: string[]): Watched {
  const watched: Watched = { files: new Map(), commands: new Map(), units: new Map() };
  const hashes = new Map<string, string>();
  for (const line of lines) {
    const said = /^said (\d+) (.*)$/s.exec(line);
    const unit = /^unit ([\w-]*),([\w-]*) (.*)$/.exec(line);
    const hashed = /^(\\?)([0-9a-f]{64}) [ *](.*)$/s.exec(line);
    const listed = LISTED.exec(line);
    if (said) {
      const label = labels[Number(said[1]) - 1] ?? '';
      watched.commands.set(label, `${watched.commands.get(label) ?? ''}${said[2]}\n`);
    } else if (unit) {
      watched.units.set(unit[3] ?? '', { state: unit[1] || 'unknown', enabled: unit[2] ?? '' });
    } else if (hashed) {
      // sha256sum doubles the backslashes of a name, and then starts its line with one.
      const [, isEscaped, hash = '', path = ''] = hashed;
      hashes.set(isEscaped ? path.replaceAll('\\\\', '\\') : path, hash);
    } else if (listed) {
      const [, mode = '', user, group, size = '', name = ''] = listed;
      const [path = '', target = ''] = mode.startsWith('l') ? name.split(' -> ') : [name];
      watched.files.set(path, { mode, owner: `${user}:${group}`, content: mode.startsWith('-') ? size : target });
    }
  }
  for (const [path, file] of watched.files) file.content += ` ${hashes.get(path) ?? ''}`;
  return watched;
}

export const isRunning = (state: string): boolean => ['active', 'reloading', 'unknown'].includes(state);

export function compareWatched(was: Watched, now: Watched): Finding[] {
  const findings: Finding[] = [];
  for (const name of [...new Set([...was.files.keys(), ...now.files.keys()])].sort()) {
    findings.push(...compareFile(name, was.files.get(name), now.files.get(name)));
  }
  for (const name of new Set([...was.commands.keys(), ...now.commands.keys()])) {
    if (was.commands.get(name) !== now.commands.get(name)) findings.push({ type: 'command', name });
  }
  for (const [name, before] of was.units) {
    const { state = 'unknown', enabled = '' } = now.units.get(name) ?? {};
    if (before.state === 'active' && !isRunning(state)) findings.push({ type: 'unit', name, state });
    else if (before.enabled === 'enabled' && enabled !== 'enabled')
      findings.push({ type: 'unit', name, state: enabled, isRunning: true });
  }
  return findings;
}

function compareFile(name: string, was: FileState | undefined, now: FileState | undefined): Finding[] {
  if (!was || !now) return [{ type: 'file', name, how: was ? 'missing' : 'added' }];
  if (was.mode[0] !== now.mode[0]) return [{ type: 'file', name, how: 'changed' }];
  const findings: Finding[] = [];
  if (was.content !== now.content) findings.push({ type: 'file', name, how: 'changed' });
  if (was.mode !== now.mode) findings.push({ type: 'mode', name, from: was.mode, to: now.mode });
  if (was.owner !== now.owner) findings.push({ type: 'owner', name, from: was.owner, to: now.owner });
  return findings;
}

export function describeFinding(finding: Finding): string {
  switch (finding.type) {
    case 'file':
      return `${finding.name} ${{ changed: 'was edited', missing: 'is missing', added: 'was added' }[finding.how]}`;
    case 'mode':
    case 'owner':
      return `${finding.name} has the ${finding.type} ${finding.to}, not ${finding.from}`;
    case 'command':
      return `${finding.name} changed`;
    case 'unit':
      return `${finding.name} is ${finding.state || 'not enabled'}`;
    case 'check':
      return finding.name;
  }
}
