import { ProvisioningError } from '../errors/error.js';
import type { Channel } from '../ssh/types.js';
import { connectionLost, noShell } from './channel.js';

export interface Elevation {
  /** `true` takes whichever of the two works. */
  program: true | 'sudo' | 'doas';
  /** Called only if sudo asks. */
  password(): Promise<string | undefined>;
}

export interface Elevated {
  program: string;
  loginHome: string;
}

const PROMPT = '[provisioning-password]';
const STARTED = '[provisioning-shell]';
const READY = /^\[provisioning-root\] (\w+) (.*)\n/m;
const ANNOUNCE = `'printf "\\n[%s-root] %s %s\\n" provisioning "$0" "$1"; exec sh'`;

function script(program: Elevation['program']): string {
  const choose = `p_with=sudo
if [ "$(id -u)" = 0 ]; then p_with=env
elif ! command -v doas >/dev/null; then :
elif ! command -v sudo >/dev/null; then p_with=doas
elif ! sudo -n true 2>/dev/null && doas -n true 2>/dev/null; then p_with=doas; fi`;
  return `{ echo '${STARTED}'; ${program === true ? choose : `p_with=${program}`}
command -v $p_with >/dev/null || { echo "$p_with is not installed" >&2; exit 1; }
case $p_with in sudo) set -- -H -S -p '${PROMPT}' ;; doas) set -- -n ;; esac
exec $p_with "$@" sh -c ${ANNOUNCE} $p_with "$HOME"; }\n`;
}

/** Replaces the channel's shell by one that runs as root. A password goes on standard input, and only if asked for. */
export function elevate(channel: Channel, user: string, elevation: Elevation): Promise<Elevated> {
  return new Promise((resolve, reject) => {
    let [output, errors, prompts] = ['', '', 0];
    const fail = (message: string, hint: string): void =>
      reject(new ProvisioningError('sudo_failed', message, { hint }));
    const answer = async (): Promise<void> => {
      if (++prompts > 1) return fail(`sudo refused the password of ${user}`, 'Check sudo_password.');
      const password = await elevation.password();
      if (password !== undefined) channel.stdin.write(`${password.replace(/\r?\n[^]*$/, '')}\n`);
      else fail(`sudo wants a password for ${user}`, 'Set sudo_password to a reference, or allow NOPASSWD in sudoers.');
    };
    const onOutput = (chunk: Buffer): void => {
      output = (output + chunk.toString('latin1')).slice(-8192);
      const [, program, home] = READY.exec(output) ?? [];
      if (program === undefined || home === undefined) return;
      channel.stdout.off('data', onOutput);
      channel.stderr.off('data', onErrors);
      resolve({ program, loginHome: Buffer.from(home, 'latin1').toString() });
    };
    const onErrors = (chunk: Buffer): void => {
      errors = (errors + chunk.toString()).slice(-8192);
      if (!errors.includes(PROMPT)) return;
      errors = errors.replace(PROMPT, '');
      answer().catch(reject);
    };
    channel.stdout.on('data', onOutput);
    channel.stderr.on('data', onErrors);
    channel.stdin.on('error', () => undefined);
    void channel.exitStatus.then((status) => {
      if (status === undefined) return reject(connectionLost());
      if (!output.includes(STARTED)) return reject(noShell(status, `${output}\n${errors}`));
      const said = errors.trim().split('\n').at(-1) ?? '';
      fail(`${user} cannot become root: ${said || `the shell exited with ${status}`}`, hintFor(said, user));
    });
    channel.stdin.write(script(elevation.program));
  });
}

function hintFor(said: string, user: string): string {
  if (/tty|terminal/.test(said))
    return `Scripts run without a terminal. Add "Defaults:${user} !requiretty" to sudoers.`;
  if (/^doas: Auth/.test(said))
    return `doas takes a password only from a terminal. Add "permit nopass ${user}" to doas.conf.`;
  return `Let ${user} run sh as root, or set "sudo: false" to run the scripts as ${user}.`;
}
