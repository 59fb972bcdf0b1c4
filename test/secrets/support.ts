import { readFileSync, writeFileSync } from 'node:fs';
import { onTestFinished, vi } from 'vitest';
import { Secrets } from '../../src/config/secrets/secrets.js';
import { testFolder } from '../support/folders.js';

/** A folder that also stands in for the home folder, with none of this machine's keys in the environment. */
export function keylessFolder(files = {}) {
  const folder = testFolder(files);
  for (const name of Object.keys(process.env)) if (name.startsWith('SOPS_')) vi.stubEnv(name, undefined);
  vi.stubEnv('HOME', folder);
  vi.stubEnv('XDG_CONFIG_HOME', `${folder}/config`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return folder;
}

export function openSecrets(files, passphrase = undefined) {
  const masked = [];
  const secrets = new Secrets(
    { files: [files].flat() },
    { mask: (text) => masked.push(text), askSecret: async () => passphrase },
  );
  /** The value, or the error. */
  const read = async (path = [], offline = false) => {
    await secrets.unlock([path], { offline });
    try {
      return secrets.get(path);
    } catch (error) {
      return error;
    }
  };
  return { secrets, masked, read };
}

export const edit = (file, change) => writeFileSync(file, change(readFileSync(file, 'utf8')));
