// Builds the shell text of every request to runner.sh. Nothing here does I/O.
// A `path` or `folder` is already a shell word, as `pathIn` returns it. Other text is quoted here.
import { quote } from '../../base/text/shell.js';
import { pathIn } from './place.js';
import type { Check, FolderSource, InstallRecord, JobRecord, Roster, Script } from './record.js';

const ROOT_STATE = '/var/lib/provisioning';
const USER_STATE = '.local/state/provisioning';

const json = (value: unknown): string => quote(JSON.stringify(value));
const seconds = (milliseconds: number): string => String(milliseconds / 1000);
/** runner.sh takes any word for true, and the empty word for false. */
const flag = (isSet: boolean | undefined, word: string): string => (isSet ? word : "''");

// Starting a session

export const PASSWORD_PROMPT = '[provisioning-password]';
export const SHELL_STARTED = '[provisioning-shell]';
/** Matches what `becomeRoot` prints on success: the program that it used, and the login's home folder. */
export const ROOT_READY = /^\[provisioning-root\] (\w+) (.*)\n/m;

const CHOOSE_SUDO_OR_DOAS = `p_with=sudo
if [ "$(id -u)" = 0 ]; then p_with=env
elif ! command -v doas >/dev/null; then :
elif ! command -v sudo >/dev/null; then p_with=doas
elif ! sudo -n true 2>/dev/null && doas -n true 2>/dev/null; then p_with=doas; fi`;

/** Some systems leave these out of sudo's secure_path. They come last, so that no program takes another's place. */
const COMPLETE_PATH =
  'for p_bin in /usr/local/sbin /usr/local/bin; do case :$PATH: in *:$p_bin:*) ;; *) PATH=$PATH:$p_bin ;; esac; done';

/** Replaces the login's shell by one that runs as root. `true` takes whichever program works. */
export function becomeRoot(program: true | 'sudo' | 'doas'): string {
  // sudo speaks English, since its refusals are read. The shell then gets the login's language back.
  const language = '[ "$LANGUAGE" != en ] || LANGUAGE=$2';
  const announce = `'printf "\\n[%s-root] %s %s\\n" provisioning "$0" "$1"; ${language}; ${COMPLETE_PATH}; exec sh'`;
  return `{ echo '${SHELL_STARTED}'; ${program === true ? CHOOSE_SUDO_OR_DOAS : `p_with=${program}`}
command -v $p_with >/dev/null || { echo "$p_with is not installed" >&2; exit 1; }
case $p_with in sudo) set -- -H -S -p '${PASSWORD_PROMPT}' ;; doas) set -- -n ;; esac
p_language=$LANGUAGE; export LANGUAGE=en
exec $p_with "$@" sh -c ${announce} $p_with "$HOME" "$p_language"; }\n`;
}

export const loadRunner = (script: string, nonce: string, outputLimit: number): string =>
  `p_nonce=${nonce} p_output_limit=${outputLimit}\n${script}`;

export interface StateLocation {
  infraName: string;
  hostname: string;
  /** The records under this hostname count while there are none under the present one. */
  formerHostname?: string;
  stateDir: string | undefined;
  /** A server that is the operator's own machine has no cloud-init of its own, and keeps its records at home. */
  onOperatorMachine: boolean;
  /** An address that must be on one of its interfaces before it counts as ready. */
  awaitedAddress?: string;
}

/** Chooses the state directory. Also reports records in the other default one, the system, and an unfinished boot. */
export function open(location: StateLocation, isRoot: boolean, loginHome: string | undefined): string {
  const { stateDir, infraName, hostname, formerHostname, onOperatorMachine, awaitedAddress } = location;
  const chosen = (stateDir ?? (isRoot ? ROOT_STATE : `~/${USER_STATE}`)).replace(/(.)\/+$/, '$1');
  const folder = chosen.startsWith('~') ? `"$HOME"${quote(chosen.slice(1) || '/.')}` : quote(chosen);
  const openAs = (name: string): string => `p_open ${folder} ${infraName} ${name}`;
  const exists = (name: string): string => `[ -d ${folder}/${infraName}/${name} ]`;
  const calls = [openAs(hostname)];
  if (formerHostname !== undefined) {
    const hasNotMoved = `${exists(formerHostname)} && ! ${exists(hostname)}`;
    calls[0] = `if ${hasNotMoved}; then ${openAs(formerHostname)}; else ${openAs(hostname)}; fi`;
  }
  if (!onOperatorMachine && stateDir === undefined) {
    const home = loginHome === undefined ? '"$HOME"' : quote(loginHome);
    const other = isRoot ? `${home}/${USER_STATE}` : ROOT_STATE;
    calls.push(`p_elsewhere ${other}/${infraName}/${hostname}`);
  }
  calls.push(REPORT_SYSTEM);
  if (!onOperatorMachine) calls.push('p_cloud_init');
  if (awaitedAddress) calls.push(reportMissingAddress(quote(awaitedAddress)));
  return calls.join(' && ');
}

/** Passes on the lines of os-release without starting a process. A system without that file gets its kernel's name. */
const REPORT_SYSTEM =
  'if [ -r /etc/os-release ]; then while read -r p_line || [ -n "$p_line" ]; do printf "os %s\\n" "$p_line"; p_line=; done </etc/os-release; ' +
  'else echo "os ID=$(uname -s | tr A-Z a-z)"; fi';

/** Says nothing where there is no `ip`, since such a server could never become ready. */
const reportMissingAddress = (address: string): string =>
  `if p_line=$(PATH=$PATH:/sbin:/usr/sbin; ip -o address show to ${address}) && [ -z "$p_line" ]; then echo lacks ${address}; fi`;

// Wrappers around a request

/** The braces make sure that a request never runs if a lost connection has cut it short. */
export const whole = (command: string): string => `{ ${command}\n} </dev/null 2>&1; `;
export const withReply = (request: string): string => `${request}p_reply $?\n`;
export const ifStillLocked = (command: string): string => `p_renew && { ${command}\n}`;
export const orExplainFailure = (command: string): string => `${command} || ${checkSpace()}`;

// The lock

export const lock = (leaseMs: number, runId: string, holder: string): string =>
  `p_lock ${Math.ceil(leaseMs / 1000)} ${runId} ${quote(holder)}`;
export const unlock = (): string => 'p_unlock';
export const removeLeftoverJobs = (): string => 'p_owns && p_sweep';

/** Reports those of the workers that have died, and renews the lease if this connection has the lock. */
export function heartbeat(workers: { chain: number; pid: string }[]): string {
  const watches = workers.map(({ chain, pid }) => `p_watch ${chain} ${pid}`);
  return [...watches, '[ -z "$p_mine" ] || p_renew'].join('; ');
}

// Records

export const observe = (place?: string): string => (place === undefined ? 'p_observe' : `p_observe ${pathIn(place)}`);
export const amendRecord = (place: string, patch: Partial<InstallRecord>): string =>
  `p_append ${pathIn(place)} ${json(patch)}`;

export const writeRecord = (place: string, record: JobRecord): string =>
  `mkdir -p ${pathIn(place)} && printf '%s\\n' ${json(record)} >${pathIn(place, 'record')}`;

export function saveRoster(place: string, roster: Roster): string {
  const draft = pathIn(place, 'roster.new');
  return `printf '%s\\n' ${json(roster)} >${draft} && mv -f ${draft} ${pathIn(place, 'roster')}`;
}

/** Removes the record first, so that a removal which is cut short leaves no record without its files. */
export const removeInstall = (place: string): string =>
  `rm -f ${pathIn(place, 'record')} && rm -rf ${pathIn(place)} && { rmdir "$p_home" || true; }`;

export const movePlace = (from: string, to: string): string =>
  `rm -rf ${pathIn(to)} && mv ${pathIn(from)} ${pathIn(to)}`;

/** Moves all records to another hostname. The lock goes too, so the session is of no more use. */
export const moveHome = (hostname: string): string => `mv "$p_home" "\${p_home%/*}"/${hostname} && rm -rf "$p_runs"`;

// What installs watch

export interface SurveyedPlace {
  place: string;
  /** Where it lies, and the folder in it that commands run in. */
  path: string;
  folder: string;
  units: string[];
}

export function survey(places: SurveyedPlace[], withCertificates: boolean): string {
  const calls = places.flatMap(({ place, path, folder, units }) => [
    `p_survey ${place} ${pathIn(path)} ${pathIn(path, folder)} ${units.map(quote).join(' ')}`,
    ...(withCertificates ? [`p_certificates ${pathIn(path)}`] : []),
  ]);
  const all = places.map(({ place, path }) => `${place} ${pathIn(path)}`).join(' ');
  return ['p_plain=', ...calls, `p_survey_all ${flag(withCertificates, 'certificates')} ${all}`, 'true'].join('; ');
}

/** Prints a watched file as it was when its install was done. Fails if no copy was kept. */
export const readWatchedCopy = (place: string, path: string): string =>
  `tar -xOf ${pathIn(place, 'watched/copies')} ${quote(path.slice(1))} 2>/dev/null`;
export const readStart = (path: string, length: number): string => `head -c ${length} ${quote(path)}`;
export const wantsReboot = (): string => 'p_wants_reboot';

// Files

/** Always fails, and prints why a write may have failed. */
export const checkSpace = (): string => 'p_space';
export const makeFolder = (folder: string): string => `mkdir -p ${folder}`;
export const remove = (paths: string[]): string => `rm -rf ${paths.join(' ')}`;
export const removeIfFolder = (folder: string): string => `if [ -d ${folder} ]; then rm -rf ${folder}; fi`;
export const listFiles = (folder: string): string => `(cd ${folder} && find . -type f -exec printf '%s\\0' {} +)`;
export const isReadable = (path: string): string => `[ -r ${path} ]`;
export const readFile = (path: string): string => `cat ${path}`;
export const readRange = (path: string, offset: number, length: number): string => `p_read ${path} ${offset} ${length}`;

/** Appends the raw bytes that follow on standard input, so it must not be wrapped by `whole`. */
export const receive = (path: string, length: number, removeOnFailure: string): string =>
  `p_receive ${path} ${length} ${removeOnFailure} 2>&1; `;

export interface Layout {
  folders: string[];
  /** `format` is a printf format that needs no quoting. */
  files: { path: string; format: string; umask: '022' | '077' }[];
  /** Files and folders that get the mode 755. */
  executable: string[];
  removeOnFailure: string[];
}

export function writeFiles({ folders, files, executable, removeOnFailure }: Layout): string {
  const commands = [
    `mkdir -p ${folders.join(' ')}`,
    ...files.map(({ path, format, umask }) => `umask ${umask} && printf '${format}' >${path}`),
  ];
  if (executable.length > 0) commands.push(`chmod 755 ${executable.join(' ')}`);
  return orDrop(`${commands.join(' &&\n')} && umask 077`, ...removeOnFailure);
}

/** If the command fails, this says why a write may have, and removes the folders. */
export function orDrop(command: string, ...folders: string[]): string {
  const undo = folders.map((folder) => `p_drop ${folder}`).join('; ');
  return `${command} || { umask 077; p_space; { ${undo}; } 2>/dev/null; false; }`;
}

// Uploads

export interface UploadPlace {
  /** The folder that gets `content` and `index`. */
  target: string;
  /** The names of the install and of its variable. */
  owner: string;
  variable: string;
}

/** Prints `same` if the server has that very upload. Otherwise it prints the index of what it starts from, if anything. */
export const startUpload = ({ target, owner, variable }: UploadPlace, hash: string): string =>
  `p_start_upload ${target} ${quote(owner)} ${quote(variable)} ${hash}`;
export const pathInUpload = (target: string, path: string): string => `${target}/content/${quote(path)}`;
export const emptyUpload = (target: string): string => `rm -rf ${target}/content && mkdir -m 755 ${target}/content`;
export const removeFromUpload = (target: string, paths: string[]): string =>
  remove(paths.map((path) => pathInUpload(target, path)));
export const unpackUpload = (target: string): string =>
  `(umask 022 && cd ${target}/content && tar -xmof ../part.tar && rm ../part.tar)`;
export const finishUpload = (target: string): string =>
  `mv ${target}/index.new ${target}/index && rm -f ${target}/base`;

export interface UploadPatch {
  outdated: string[];
  /** A printf format that prints an archive of the new files, if there are any. */
  archive: string | undefined;
  hash: string;
  signatures: string;
}

/** The new index is that of the upload which this one started from, and one more line. */
export function patchUpload(target: string, { outdated, archive, hash, signatures }: UploadPatch): string {
  const commands = [removeFromUpload(target, outdated)];
  if (archive !== undefined) commands.push(`printf '${archive}' >${target}/part.tar`, unpackUpload(target));
  const index = `{ echo ${hash} && tail -n +2 ${target}/base && printf '\\n%s' ${quote(signatures)}; }`;
  return [...commands, `${index} >${target}/index.new`, finishUpload(target)].join(' && ');
}

// Workers

export interface JobRequest {
  place: string;
  /** The folder with the job's files and environment. */
  home: { place: string; folder: string };
  /** Shell text that sets further variables. */
  exports: string;
  /** Whether its scripts write to their log through a pipe. */
  isPiped: boolean;
  /** Made by the builders under "The calls of a job". */
  calls: string[];
  /** Whether its folder was sent for this job, and is to be removed if the job never begins. */
  ownsHome: boolean;
}

/** Starts a worker in the background, which runs the jobs in order until one does not finish. Prints its process id. */
export function startWorker(chain: number, jobs: JobRequest[], isLocked: boolean, writeFirst?: string): string {
  const homeOf = ({ home }: JobRequest): string => pathIn(home.place, home.folder);
  const calls = jobs.flatMap((job, index) => [
    `p_job ${chain}.${index} ${pathIn(job.place)} ${homeOf(job)} ${quote(job.exports)} ${flag(job.isPiped, 'piped')}`,
    ...job.calls,
  ]);
  const sentFolders = jobs.map((job) => flag(job.ownsHome, homeOf(job)));
  const work = `p_work ${chain} ${flag(isLocked, 'locked')}; ${calls.join(' &&\n')}; p_over ${sentFolders.join(' ')}`;
  const start = `{ { ${work}; } </dev/null >/dev/null 2>&1 & printf %s $!; }`;
  return writeFirst === undefined ? start : `{ ${writeFirst}; } && ${start}`;
}

export const cancelWorker = (chain: number, pid: string): string => `p_cancel ${chain} ${pid}`;
export const stopEarlierWorkers = (): string => 'p_stop_workers';

// The calls of a job

export function begin(
  record: JobRecord & Pick<InstallRecord, 'earlier' | 'drained'>,
  keepsLog: boolean | undefined,
): string {
  const keptFolders = [...(record.earlier ?? []), record.drained].flatMap((each) => each?.folder ?? []).join(' ');
  return `p_begin ${json(record)} ${flag(keepsLog, 'keep')} ${quote(keptFolders)}`;
}

export const resume = (patch: Partial<JobRecord>): string[] => ['p_resume', `p_note ${json(patch)}`];

export function runScript(key: string, script: Script, flags: string[], timeoutMs: number): string {
  const command = [...script.interpreter, ...flags, `./${script.name}`].map(quote).join(' ');
  return `p_script ${key} ${seconds(timeoutMs)} ${script.source} ${command}`;
}

export function runCheck(key: string, check: Check, source: FolderSource, repeats: boolean): string {
  const interval = flag(repeats, seconds(check.intervalMs));
  return `p_check ${key} ${seconds(Math.max(check.timeoutMs, 1))} ${source} ${quote(check.command)} ${interval}`;
}

export const pause = (): string => 'p_end stopped';
export const pauseIfOutputs = (): string => 'p_pause_for_outputs';
export const recordWatched = (source: FolderSource, mostLines: number): string => `p_record ${source} ${mostLines}`;
export const finish = (): string => 'p_done';

// Services

export const unitState = (unit: string): string => `systemctl is-active -- ${quote(unit)} 2>/dev/null`;

/** Prints entries as JSON, also those of the unit's instances, such as postgresql@17-main. */
export function readJournal(unit: string, range: { cursor?: string; first?: number; last?: number }): string {
  const instances = `${unit.replace(/\.service$/, '')}@*`;
  const words = [`journalctl -q --all -o json --output-fields MESSAGE -u ${quote(unit)} -u ${quote(instances)}`];
  if (range.cursor !== undefined) words.push(`--after-cursor ${quote(range.cursor)}`);
  else if (range.last !== undefined) words.push(`-n ${range.last}`);
  if (range.first !== undefined) words.push(`| head -n ${range.first}`);
  return words.join(' ');
}

// The server

export const reboot = (): string =>
  '(PATH=$PATH:/sbin:/usr/sbin; sync; if command -v reboot >/dev/null; then reboot; else shutdown -r now; fi)';

/** Runs a script without writing it to a file. Later requests wait for it. */
export const script = (text: string): string => `sh -c ${quote(text)}`;
