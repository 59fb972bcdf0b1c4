// The same work for each tool: ten two-line scripts on every server, each of which leaves a line behind.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { addressOf } from './fleet.js';
import { timed } from './measure.js';

const USAGE = new URL('usage.cjs', import.meta.url).pathname;
const MITOGEN = '/usr/lib/python3/dist-packages/ansible_mitogen/plugins/strategy';
const DEBIAN_ANSIBLE = '/usr/bin/ansible-playbook';
export const NAMES = Array.from({ length: 10 }, (_, index) => `task${index}`);

export function writeFiles(folder, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}

export function settingsFor(fleet, folder, size, port, packages) {
  const defaults = {
    provider: 'static',
    ssh: { user: 'root', port, key: fleet.key },
    state_dir: join(folder, 'state'),
    ...packages,
  };
  const servers = Array.from(
    { length: size },
    (_, index) => `  - hostname: s${index}\n    network_public_ip: ${addressOf(index)}\n`,
  );
  return {
    'settings.yaml': `name: bench\ndefaults_servers: ${JSON.stringify(defaults)}\nservers:\n${servers.join('')}`,
    known_hosts: readFileSync(fleet.knownHosts),
  };
}

export const environment = (fleet) => ({ PATH: process.env.PATH, HOME: fleet.folder, LANG: 'C.UTF-8' });

/** Runs the built command that `fleet.launcher` names. */
export function command(fleet, cwd, args, options = {}) {
  const line = [process.execPath, '--require', USAGE, fleet.launcher, ...args];
  return timed(line, { cwd, env: environment(fleet), ...options });
}

/** A fresh folder with the scripts, and a way to check that each ran once per server. */
function prepare(fleet, size) {
  const folder = mkdtempSync(join(fleet.folder, 'run-'));
  const done = join(folder, 'done');
  const script = (name) => `line=${name}\necho "$line" >>${done}\n`;
  writeFiles(
    folder,
    Object.fromEntries(NAMES.map((name) => [`library/taskservs/${name}/default/install.sh`, script(name)])),
  );
  const verified = (result) => {
    const lines = existsSync(done) ? readFileSync(done, 'utf8').split('\n') : [];
    if (NAMES.every((name) => lines.filter((line) => line === name).length === size)) return result;
    throw new Error(`the work was not done once on each server:\n${result.output}`);
  };
  return {
    folder,
    verified,
    scripts: NAMES.map((name) => join(folder, `library/taskservs/${name}/default/install.sh`)),
  };
}

/** Each call of `install` starts from nothing. `repeat` runs the last one again. */
export function provisioning(fleet, size, port, { watch = false } = {}) {
  let run;
  const repeat = async () => run.verified(await command(fleet, run.folder, ['apply'], { watch }));
  const install = () => {
    run = prepare(fleet, size);
    writeFiles(run.folder, settingsFor(fleet, run.folder, size, port, { taskservs: NAMES }));
    return repeat();
  };
  return { install, repeat };
}

export function pdshRunning(fleet, size, port, line) {
  const hosts = Array.from({ length: size }, (_, index) => addressOf(index)).join(',');
  const env = { ...environment(fleet), PDSH_SSH_ARGS_APPEND: `${fleet.sshFlags.join(' ')} -p ${port}` };
  return timed(['pdsh', '-S', '-R', 'ssh', '-f', String(size), '-l', 'root', '-w', hosts, line], { env });
}

export async function pdsh(fleet, size, port) {
  const { scripts, verified } = prepare(fleet, size);
  return verified(await pdshRunning(fleet, size, port, scripts.map((script) => `sh ${script}`).join(' && ')));
}

/** Debian's, with and without its Mitogen, and the last other one on PATH, where `.ci/install` puts a current one. */
export function findAnsibles() {
  const other = process.env.PATH.split(':')
    .map((folder) => join(folder, 'ansible-playbook'))
    .findLast((path) => existsSync(path) && realpathSync(path) !== DEBIAN_ANSIBLE);
  const nameOf = (program) => `Ansible ${/core (\d+\.\d+)/.exec(execFileSync(program, ['--version']))[1]}`;
  const debian = nameOf(DEBIAN_ANSIBLE);
  return [
    ...(other ? [{ name: nameOf(other), program: other }] : []),
    { name: debian, program: DEBIAN_ANSIBLE },
    { name: `${debian} with Mitogen`, program: DEBIAN_ANSIBLE, mitogen: true },
  ];
}

export async function ansible(fleet, size, port, { program, mitogen }) {
  const { folder, scripts, verified } = prepare(fleet, size);
  // `shell` is the quickest way for it to run a script: with pipelining it copies no file.
  const tasks = scripts.map((script) => ({ shell: readFileSync(script, 'utf8') }));
  writeFiles(folder, {
    hosts: Array.from({ length: size }, (_, index) => `${addressOf(index)}\n`).join(''),
    'play.json': JSON.stringify([{ hosts: 'all', gather_facts: false, tasks }]),
    'ansible.cfg': `[defaults]
inventory = hosts
forks = ${size}
remote_user = root
remote_port = ${port}
interpreter_python = /usr/bin/python3
strategy = ${mitogen ? `mitogen_free\nstrategy_plugins = ${MITOGEN}` : 'free'}
[ssh_connection]
pipelining = true
control_path_dir = ${folder}/cp
ssh_args = ${fleet.sshFlags.join(' ')} -o ControlMaster=auto -o ControlPersist=10s
`,
  });
  return verified(
    await timed([program, 'play.json'], {
      cwd: folder,
      env: { ...environment(fleet), PATH: '/usr/bin:/bin' },
    }),
  );
}
