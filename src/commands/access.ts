// The commands that give an operator a way onto one server.
import { refusal } from '../base/errors/problems.js';
import { readInstall } from '../hosts/workspace.js';
import { PackageFile } from '../config/library/file.js';
import type { Kind } from '../config/library/package.js';
import { askProviders, checkOffline, checkOnline, openContext } from '../planner/context.js';
import { filesToSend, uploadsToSend } from '../render/environment.js';
import { newJobPlace } from '../remote/runner/place.js';
import { deliver } from '../remote/runner/staging.js';
import { selectsAll } from '../config/settings/select.js';
import { quote } from '../base/text/shell.js';
import type { Call, Command } from './call.js';
import type { Result } from './result.js';
import { selectOne } from './select.js';

const FOLDER = 'files.0';

export const ssh: Command = async (call) => {
  const [hostname = '', ...words] = call.args;
  if (call.flags.json)
    throw refusal('usage', 'server ssh passes its output on as it is', { hint: '"server exec" takes --json.' });
  const workspace = await call.open();
  const server = await selectOne(workspace, hostname, call);
  const isInteractive = words.length === 0;
  return {
    data: {},
    text: () => [],
    attach: { workspace, server, isInteractive, command: isInteractive ? undefined : words.join(' ') },
  };
};

/** Puts a package's rendered files on its server, for a shell among them. They are removed when that ends. */
export async function shell(call: Call, kind: Kind): Promise<Result> {
  const { selectors, problems } = call;
  const [name = '', ...words] = call.args;
  if (call.flags.json) throw refusal('usage', `${kind} shell passes its output on as it is, and takes no --json`);
  const workspace = await call.open();
  const found = call.entries(workspace, kind, [name]);
  const context = openContext(workspace, call.options, found.slice(0, 1));
  await checkOffline(context, [], problems);
  await askProviders(context, problems);
  await checkOnline(context, []);
  const [install] = found;
  if (!install || (found.length > 1 && !selectsAll(selectors)))
    throw refusal('usage', 'a shell opens on one server: name it with --server');

  const { server } = install;
  const { packages } = context;
  const stored = await readInstall(context, install);
  const rendering = await packages.render(install, packages.modeOf(install, stored?.record));
  const script = enteringScript(rendering.folders[0]?.source ?? 'library', words);
  const files = [
    ...filesToSend(rendering, undefined),
    { path: 'enter', file: new PackageFile('enter', false, Buffer.from(script)) },
  ];
  const place = newJobPlace();
  const host = context.hosts.of(server);
  const command = await host.use({}, async (session) => {
    await deliver(session.channel, { place, folder: FOLDER, files, uploads: uploadsToSend(rendering) }, context.signal);
    const prefix = { sudo: 'sudo -H ', doas: 'doas ' }[session.elevatedBy ?? ''] ?? '';
    return `${prefix}sh ${quote(`${session.folders.runs}/${place}/${FOLDER}/enter`)}`;
  });
  await host.disconnect();
  const isInteractive = words.length === 0;
  const greeting = isInteractive
    ? `${name} on ${server.hostname}. The folder is removed when this shell ends.`
    : undefined;
  return { data: {}, text: () => [], attach: { workspace, server, command, isInteractive, greeting } };
}

function enteringScript(source: string, words: string[]): string {
  return `job=$(cd "$(dirname "$0")/.." && pwd)
trap 'rm -rf "$job"' EXIT
trap 'exit 1' HUP TERM
trap : INT
cd "$job/${FOLDER}/${source}" || exit
. ../env
export PROVISIONING_SOURCE=${source} PROVISIONING_OUTPUT="$job/outputs" PROVISIONING_FETCH="$job/fetch" PROVISIONING_REBOOT="$job/reboot" PROVISIONING_WATCH=/dev/null
${words.length === 0 ? '"$(command -v bash || echo sh)"' : `sh -c ${quote(words.join(' '))}`}
`;
}

export const trust: Command = async (call) => {
  const [hostname = '', fingerprint = ''] = call.args;
  const workspace = await call.open();
  const { hosts, signal } = workspace;
  const own = await hosts.targets.of(await selectOne(workspace, hostname, call));
  const target = call.flags.bastion ? own.bastion : own;
  if (!target) throw refusal('usage', `${hostname} has no bastion`);
  await (await hosts.dialer()).trust(target, fingerprint, signal);
  return {
    data: { hostname: target.name, fingerprint },
    text: () => [`${target.name} is now known by ${fingerprint}.`],
  };
};
