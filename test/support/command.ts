import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';

export const repository = fileURLToPath(new URL('../..', import.meta.url));
export const launcher = `${repository}bin/provisioning.js`;

/**
 * Starts the built command, with none of this machine's keys, agent, credentials or CI variables.
 * `home` stands in for the operator's home folder. `prefix` is a command that wraps it.
 */
export function provisioning(args, { cwd, home = cwd, env = {}, prefix = [], ...options }) {
  const [program, ...rest] = [...prefix, process.execPath, launcher, ...args];
  return execa(program, rest, {
    cwd,
    extendEnv: false,
    env: { PATH: process.env.PATH, HOME: home, LANG: 'C.UTF-8', ...env },
    ...(options.input === undefined && { stdin: 'ignore' }),
    reject: false,
    all: true,
    ...options,
  });
}

/** A PATH on which `provisioning` is the built command, through a link below `folder`. */
export function pathWithCommand(folder) {
  const bin = join(folder, 'bin');
  mkdirSync(bin);
  symlinkSync(launcher, join(bin, 'provisioning'));
  return `${bin}:${dirname(process.execPath)}:${process.env.PATH}`;
}
