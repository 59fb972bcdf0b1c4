// Lets the operator edit a secret text, in a file that lies in memory and never on a disk.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode, messageOf, unlessThrows } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { decodeText } from '../base/text/decode.js';
import type { Call } from './call.js';

/** The types that Linux gives tmpfs and ramfs. */
const MEMORY_FILE_SYSTEMS = [0x01021994, 0x858458f6];

function memoryFolder(): string {
  const { PROVISIONING_MEMORY_DIR: named, XDG_RUNTIME_DIR: own = '/dev/shm' } = process.env;
  const isInMemory = (folder: string): boolean =>
    MEMORY_FILE_SYSTEMS.includes(unlessThrows(() => statfsSync(folder).type) ?? 0);
  const folder = named || [own, '/dev/shm'].find(isInMemory);
  if (folder !== undefined) return folder;
  throw refusal('not_supported', 'this machine has no folder in memory, so the secrets would be written to a disk', {
    hint: 'Use "secrets set", or name a RAM disk in PROVISIONING_MEMORY_DIR.',
  });
}

/** `save` gets the edited text. If it finds a mistake, an operator at a terminal can go on editing. */
export async function editInMemory(
  call: Call,
  name: string,
  text: string,
  save: (text: string) => void,
): Promise<void> {
  const folder = mkdtempSync(join(memoryFolder(), 'provisioning-'));
  const remove = (): void => rmSync(folder, { recursive: true, force: true });
  const file = join(folder, name);
  const editor = process.env.SOPS_EDITOR || process.env.VISUAL || process.env.EDITOR || 'vi';
  process.once('exit', remove).once('SIGHUP', () => process.exit(129));
  try {
    writeFileSync(file, text, { mode: 0o600 });
    for (;;) {
      // As with git, the variable may hold flags, and the file is a word of its own.
      const { status } = spawnSync('sh', ['-c', `${editor} "$1"`, 'sh', file], { stdio: 'inherit' });
      if (status !== 0) throw refusal('declined', `the editor ${editor} failed, so nothing was changed`);
      try {
        const edited = decodeText(readFileSync(file));
        if (edited === undefined) throw refusal('secrets_invalid', 'the edited file is not UTF-8');
        return save(edited.replaceAll('\r\n', '\n'));
      } catch (error) {
        const question = `${messageOf(error)}. Press Enter to go on editing, or Ctrl-C to give up`;
        if (!hasCode(error, 'secrets_invalid') || (await call.operator.askSecret(question)) === undefined) throw error;
      }
    }
  } finally {
    remove();
  }
}
