import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const WORK_FOLDER = '.provisioning';

/** Makes the infra's `.provisioning/`, which only its owner can enter and which ignores itself in git. */
export function workFolder(infraFolder: string): string {
  const folder = join(infraFolder, WORK_FOLDER);
  const ignore = join(folder, '.gitignore');
  if (!existsSync(ignore)) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(ignore, '*\n');
  }
  return folder;
}

export const outsideClustersFolder = (infraFolder: string): string => join(infraFolder, WORK_FOLDER, 'clusters');
