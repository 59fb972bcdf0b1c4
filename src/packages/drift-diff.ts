// What `--diff` shows of drift.
import { decodeText } from '../base/text/decode.js';
import type { Server } from '../config/settings/infra.js';
import { maskInstall } from '../hosts/kept.js';
import type { Workspace } from '../hosts/workspace.js';
import * as requests from '../remote/runner/requests.js';
import { diffOf } from '../render/diff.js';
import type { Inspection } from './drift.js';

/** As much as watch.sh keeps a copy of. */
const MOST_BYTES = 48 * 1024;
const MOST_FILES = 20;

/** From what the install left, to what the server has now. */
export async function diffOfDrift(
  workspace: Workspace,
  server: Server,
  place: string,
  { drift, survey }: Inspection,
): Promise<string> {
  const host = workspace.hosts.of(server);
  // A file may hold a secret of any package on its server.
  await Promise.all(host.installs.map(([each, stored]) => maskInstall(workspace, server, each, stored)));
  const mask = (text: string): string => hideLikelySecrets(workspace.events.masker.text(text));
  const before: Record<string, string> = {};
  const now: Record<string, string> = {};
  const readFile = (path: string, isAdded: boolean): Promise<void> =>
    host.use({}, async (session) => {
      const read = async (request: string): Promise<string | undefined> => {
        const { status, bytes } = await session.run(request);
        return status === 0 && bytes.length <= MOST_BYTES && !bytes.includes(0) ? decodeText(bytes) : undefined;
      };
      const [old, current] = await Promise.all([
        isAdded ? '' : read(requests.readWatchedCopy(session.folderOf(place), path)),
        read(requests.readStart(path, MOST_BYTES + 1)),
      ]);
      if (old === undefined || current === undefined) return;
      if (!isAdded) before[path] = mask(old);
      now[path] = mask(current);
    });
  for (const finding of drift.slice(0, MOST_FILES)) {
    const { type, name } = finding;
    const isRegularFile = survey.now.files.get(name)?.mode.startsWith('-');
    if (type === 'file' && isRegularFile) await readFile(name, finding.how === 'added');
    if (type !== 'command') continue;
    before[name] = mask(survey.was.commands.get(name) ?? '');
    now[name] = mask(survey.now.commands.get(name) ?? '');
  }
  return diffOf(before, now);
}

/** A server also holds secrets that the settings never had, such as a key that a script made or a person typed. */
function hideLikelySecrets(text: string): string {
  const looksRandom = (word: string): boolean => /\d/.test(word) && /[A-Za-z]/.test(word) && !word.startsWith('/');
  return text
    .replace(/(-----BEGIN [A-Z ]*PRIVATE KEY-----\n)[^]*?(?=-----END|$)/g, '$1***\n')
    .replace(/((?:(?<!_)pass|pass(?:word|wd|phrase)|secret|token|[_-]key)["']?[ \t]*[=: \t][ \t]*)\S.*/gi, '$1***')
    .replace(/(:\/\/[^\s/:@]*:)[^\s/@]+@/g, '$1***@')
    .replace(/[A-Za-z0-9+/\\]{24,}=*/g, (word) => (looksRandom(word) ? '***' : word));
}
