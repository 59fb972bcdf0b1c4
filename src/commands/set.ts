import type { ProvisioningError } from '../base/errors/error.js';
import { Problems, Refusal, refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { oneLine } from '../base/text/printable.js';
import { hostnamesOf } from '../base/text/words.js';
import { parsePath } from '../config/references/parse.js';
import type { Infra } from '../config/settings/infra.js';
import { requireSettings } from '../config/settings/locate.js';
import { presentInstalls, presentServers } from '../config/settings/select.js';
import { valueOf, withValue, type Value } from '../config/yaml/edit.js';
import { readSource, Source } from '../config/yaml/source.js';
import { childOf, formatPath, valueAt, type Key } from '../config/yaml/tree.js';
import { checkOffline, openContext } from '../planner/context.js';
import { shortPath } from '../report/style.js';
import type { Call, Command } from './call.js';
import { openWorkspace } from './open-workspace.js';
import { EditedFile } from './edited-file.js';

/** Writes one value into the settings file, unless that would add a mistake. */
export const set: Command = async (call) => {
  const [named = '', text = ''] = call.args;
  const keys = parsePath(named);
  if (!keys) throw refusal('usage', `"${named}" is not a path`, { hint: 'Write it like clusters.shop.vars.version.' });
  const file = new EditedFile(requireSettings(call.flags.infra));
  const source = readSource(file.path);
  const before = await checkSettings(call, source);
  requireServer(before.infra, keys);

  const tree = valueOf(source);
  const path = withIndexes(tree, keys);
  const value = typed(text, valueAt(tree, ...path));
  const changed = String(valueAt(tree, ...path)) !== text || valueAt(tree, ...path) === undefined;
  if (changed) {
    const edited = new Source(file.path, withValue(source, path, value));
    // Mistakes that were there before do not count, so that this command can repair one of several.
    const { errors } = await checkSettings(call, edited);
    const added = errors.filter(({ message }) => !before.errors.some((old) => old.message === message));
    if (added.length > 0) throw new Refusal(added);
    file.prepare(edited.text);
    if (!call.flags.check) file.commit();
  }

  // The value is not shown, since it may be a secret.
  let words = `${named} has that value already in`;
  if (changed) words = `${call.flags.check ? 'Would set' : 'Set'} ${named} in`;
  return { data: { file: file.path, path: named, changed }, text: () => [oneLine(`${words} ${shortPath(file.path)}`)] };
};

/** What an offline check finds if the settings file holds `source`. */
async function checkSettings(call: Call, source: Source): Promise<{ infra: Infra; errors: ProvisioningError[] }> {
  const problems = new Problems();
  const options = { infra: source.file, source, offline: true, readOnly: true };
  const workspace = await openWorkspace(call.caller, options, problems);
  const servers = presentServers(workspace.infra);
  await checkOffline(openContext(workspace, {}, presentInstalls(servers)), servers, problems);
  return { infra: workspace.infra, errors: problems.errors() };
}

/** Refuses a mistyped hostname, which in a map would add a server. */
function requireServer({ settings }: Infra, [root, hostname]: Key[]): void {
  const known = hostnamesOf(settings.servers ?? []);
  if (root !== 'servers' || typeof hostname !== 'string' || known.includes(hostname)) return;
  throw refusal('no_match', `there is no server "${hostname}"`, { hint: suggest(hostname, known) });
}

/** The same path, with the index in place of each name that picks a list's item. */
function withIndexes(tree: unknown, keys: Key[]): Key[] {
  const path: Key[] = [];
  for (const key of keys) {
    const items = valueAt(tree, ...path);
    if (!Array.isArray(items) && typeof key === 'string') {
      path.push(key);
      continue;
    }
    const nameOf = (item: unknown): string => String(childOf(item, 'hostname') ?? childOf(item, 'name') ?? item);
    const names = Array.isArray(items) ? items.map(nameOf) : [];
    const index = typeof key === 'number' ? key : names.indexOf(key);
    if (names[index] === undefined) {
      const hint = suggest(String(key), names);
      throw refusal('no_match', `${formatPath(keys.slice(0, path.length))} has no item "${key}" in this file`, {
        hint,
      });
    }
    path.push(index);
  }
  return path;
}

/** A value that was text stays text. Any other is what it would be if it were typed into the file. */
function typed(text: string, old: unknown): Value {
  if (typeof old === 'string') return text;
  if (text === 'true' || text === 'false') return text === 'true';
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}
