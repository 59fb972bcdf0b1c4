import { refusal, type Problems } from '../errors/problems.js';
import type { Kind } from '../library/package.js';
import { filesToSend } from '../render/environment.js';
import { PackageFile } from '../library/file.js';
import { newJobPlace } from '../runner/place.js';
import { deliver } from '../runner/staging.js';
import type { Install, Server } from '../settings/infra.js';
import { storedOf } from '../steps/outputs.js';
import { modeOf, renderNow } from '../steps/rendering.js';
import type { Run } from '../steps/run.js';
import { quote } from '../text/shell.js';
import { choose, observeProviders } from './converge.js';
import { presentServers, selectInstalls, selectsAll, selectServers, type Selectors } from './select.js';

/** Puts a package's rendered files on its server. Returns the command that opens a shell among them, and removes them after. */
export async function prepareShell(
  run: Run,
  kind: Kind,
  name: string,
  selectors: Selectors,
  command: string | undefined,
  problems: Problems,
): Promise<{ install: Install; server: Server; command: string }> {
  const found =
    problems.attempt(() =>
      selectInstalls(selectServers(presentServers(run), selectors), kind, [name], !selectsAll(selectors)),
    ) ?? [];
  await choose(run, found.slice(0, 1), [], problems);
  await observeProviders(run, problems, []);
  const [install] = found;
  if (!install || (found.length > 1 && !selectsAll(selectors)))
    throw refusal('usage', 'a shell opens on one server: name it with --server');
  const { server } = install;
  const rendering = await renderNow(run, install, modeOf(run, install, (await storedOf(run, install))?.record));
  const [place, folder] = [newJobPlace(), 'files.0'];
  const source = rendering.folders[0]?.source ?? 'library';
  const script = `job=$(cd "$(dirname "$0")/.." && pwd)
trap 'rm -rf "$job"' EXIT
trap 'exit 1' HUP TERM
trap : INT
. "$job/${folder}/env"
export PROVISIONING_SOURCE=${source} PROVISIONING_OUTPUT="$job/outputs" PROVISIONING_FETCH="$job/fetch" PROVISIONING_REBOOT="$job/reboot"
cd "$job/${folder}/${source}" || exit
${command === undefined ? '"$(command -v bash || echo sh)"' : `sh -c ${quote(command)}`}
`;
  const files = [
    ...filesToSend(rendering, undefined),
    { path: 'enter', file: new PackageFile('enter', false, Buffer.from(script)) },
  ];
  const host = run.hosts.of(server);
  const enter = await host.use({}, async (session) => {
    await deliver(session.channel, { place, folder, files }, run.signal);
    const prefix = session.elevatedBy === 'sudo' ? 'sudo -H ' : session.elevatedBy === 'doas' ? 'doas ' : '';
    return `${prefix}sh ${quote(`${session.folders.runs}/${place}/${folder}/enter`)}`;
  });
  await host.disconnect();
  return { install, server, command: enter };
}
