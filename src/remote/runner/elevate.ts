import { ProvisioningError } from '../../base/errors/error.js';
import type { Channel } from '../ssh/types.js';
import { connectionLost, noShell } from './channel.js';
import { becomeRoot, PASSWORD_PROMPT, ROOT_READY, SHELL_STARTED } from './requests.js';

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

/** Replaces the channel's shell by one that runs as root. A password goes on standard input, and only if asked for. */
export function elevate(channel: Channel, user: string, elevation: Elevation): Promise<Elevated> {
  return new Promise((resolve, reject) => {
    let output = '';
    let errors = '';
    let prompts = 0;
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
      const [, program, home] = ROOT_READY.exec(output) ?? [];
      if (program === undefined || home === undefined) return;
      channel.stdout.off('data', onOutput);
      channel.stderr.off('data', onErrors);
      resolve({ program, loginHome: Buffer.from(home, 'latin1').toString() });
    };
    const onErrors = (chunk: Buffer): void => {
      errors = (errors + chunk.toString()).slice(-8192);
      if (!errors.includes(PASSWORD_PROMPT)) return;
      errors = errors.replace(PASSWORD_PROMPT, '');
      answer().catch(reject);
    };
    channel.stdout.on('data', onOutput);
    channel.stderr.on('data', onErrors);
    channel.stdin.on('error', () => undefined);
    void channel.exitStatus.then((status) => {
      if (status === undefined) return reject(connectionLost());
      if (!output.includes(SHELL_STARTED)) return reject(noShell(status, `${output}\n${errors}`));
      const lastLine = errors.trim().split('\n').at(-1) ?? '';
      fail(`${user} cannot become root: ${lastLine || `the shell exited with ${status}`}`, hintFor(lastLine, user));
    });
    channel.stdin.write(becomeRoot(elevation.program));
  });
}

function hintFor(lastLine: string, user: string): string {
  if (/tty|terminal/.test(lastLine))
    return `Scripts run without a terminal. Add "Defaults:${user} !requiretty" to sudoers.`;
  if (/^doas: Auth/.test(lastLine))
    return `doas takes a password only from a terminal. Add "permit nopass ${user}" to doas.conf.`;
  return `Let ${user} run sh as root, or set "sudo: false" to run the scripts as ${user}.`;
}
