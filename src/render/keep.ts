import {
  copyFileSync,
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import type { Masker } from '../config/secrets/masker.js';
import type { Infra } from '../config/settings/infra.js';
import { WORK_FOLDER, workFolder } from '../config/settings/work-folder.js';
import { resolvePath } from '../base/text/path.js';
import { filesIn } from './folders.js';
import type { RenderedInstall } from './renderer.js';

/** Keeps rendered files on the operator's machine where the settings ask for that, and clears them where not. */
export class RenderedCopies {
  /** As YYYYMMDD-HHMMSS. */
  private readonly now = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-');

  constructor(
    private readonly infra: Infra,
    private readonly masker: Masker,
  ) {}

  update({ install, folders }: RenderedInstall): void {
    const written = this.infra.settings[`created_${install.kind}s_dirpath`] ?? `${WORK_FOLDER}/created`;
    const base = resolvePath(this.infra.folder, written.replace(/(?<![A-Z])NOW(?![A-Z])/g, this.now));
    const folder = join(base, 'on-server', install.server.hostname, install.name);
    // The index lists the files that were written here, so that clearing never removes a file of the user's.
    const index = join(folder, `.${install.kind}-files.json`);
    if (existsSync(index)) this.clear(base, folder, index);
    const { clean_created_clusters: clusters, clean_created_taskservs: taskservs } = install.server.settings;
    const cleans = install.kind === 'taskserv' ? (taskservs ?? clusters) : clusters;
    if (cleans !== false) return;

    if (relative(this.infra.folder, base).split(sep)[0] === WORK_FOLDER) workFolder(this.infra.folder);
    const entries = filesIn(folders);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(index, JSON.stringify({ format: 1, files: entries.map(({ path }) => path) }), { mode: 0o600 });
    for (const { path, file } of entries) {
      const target = join(folder, path);
      mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
      rmSync(target, { force: true });
      if (Buffer.isBuffer(file.content)) {
        const masking = this.masker.stream();
        writeFileSync(target, Buffer.concat([masking.write(file.content), masking.end()]), { mode: 0o600 });
      } else {
        copyFileSync(file.content.file, target);
      }
      chmodSync(target, file.executable ? 0o700 : 0o600);
    }
  }

  private clear(base: string, folder: string, index: string): void {
    for (const file of [...listedIn(index).map((path) => join(folder, path)), index]) {
      if (!file.startsWith(folder + sep)) continue;
      rmSync(file, { force: true });
      try {
        for (let parent = dirname(file); parent !== base; parent = dirname(parent)) rmdirSync(parent);
      } catch {
        // A folder that still holds something stays.
      }
    }
  }
}

/** The files that an index lists. One that a kill has cut short lists none, since it is written before them. */
function listedIn(index: string): string[] {
  try {
    return (JSON.parse(readFileSync(index, 'utf8')) as { files: unknown[] }).files.map(String);
  } catch {
    return [];
  }
}
