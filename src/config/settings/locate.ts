import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { refusal } from '../../base/errors/problems.js';
import { findYaml } from '../yaml/file.js';

/** The settings file of `--infra`, else of PROVISIONING_INFRA, else the nearest one upward. */
export function findSettings(named: string | undefined): string | undefined {
  const given = named ?? process.env.PROVISIONING_INFRA;
  if (given) {
    const path = resolve(given);
    const file = existsSync(path) && statSync(path).isFile() ? path : findYaml(join(path, 'settings'));
    if (file) return file;
    throw refusal('no_infra', `there is no settings.yaml in ${path}`, {
      hint: '"provisioning init DIR" makes an infra.',
    });
  }
  for (let folder = process.cwd(); ; folder = dirname(folder)) {
    // Accept settings.json only in the current folder, because editors keep files of that name too.
    const file = findYaml(join(folder, 'settings'));
    if (file && (folder === process.cwd() || !file.endsWith('.json'))) return file;
    if (dirname(folder) === folder) return undefined;
  }
}

export function requireSettings(named: string | undefined): string {
  const file = findSettings(named);
  if (file) return file;
  throw refusal('no_infra', 'there is no settings.yaml in this folder or above it', {
    hint: 'Name an infra with --infra DIR, or make one with "provisioning init".',
  });
}
