import { join } from 'node:path';
import type { Problems } from '../base/errors/problems.js';
import { groupBy } from '../base/group.js';
import { isFolder } from '../config/library/folder.js';
import { referencesIn, type Reference } from '../config/references/deferred.js';
import { entriesOf, formatPath } from '../config/yaml/tree.js';
import { checkOffline, openContext, type Context } from '../planner/context.js';
import { serverStepId, type Infra, type Server } from '../config/settings/infra.js';
import { presentInstalls, selectsAll } from '../config/settings/select.js';
import { serverReferences } from '../config/settings/variables.js';
import { oneLine } from '../base/text/printable.js';
import { count, list } from '../base/text/words.js';
import type { Call } from './call.js';
import type { Result } from './result.js';
import { openSubjects } from './subjects.js';

/** A step that could not be checked in full, and the values that it lacked. */
export type Unknown = [step: string, values: string[]];

export const hasFolder = ({ folder }: Infra, name: string): boolean => isFolder(join(folder, name));

/** `checkMore` checks the workflows, which stand above the commands. */
export async function validate(
  call: Call,
  checkMore: (context: Context, problems: Problems) => Promise<Unknown[]>,
): Promise<Result> {
  const { selectors, problems } = call;
  const workspace = await call.open({ offline: true });
  const { infra } = workspace;
  const servers = call.servers(workspace);
  const installs = presentInstalls(servers);
  const context = openContext(workspace, call.options, installs);

  const checked = await checkOffline(context, servers, problems);
  const subjects = await openSubjects(context, selectors, { isDestroy: false, prune: false, problems });
  if (selectsAll(selectors) && hasFolder(infra, 'bundles'))
    await (await import('../bundles/subject.js')).checkUnlisted(context, problems);
  const unknownInMore = await checkMore(context, problems);
  problems.throwIfAny();
  for (const server of servers) warnOfNonKeys(context, server);

  const references: [string, Reference[]][] = [
    ...[...checked].map(([{ id }, { vars }]): [string, Reference[]] => [id, referencesIn(vars)]),
    ...subjects.flatMap((subject) => subject.unknown ?? []),
    ...servers.map((server): [string, Reference[]] => [
      serverStepId(server.hostname),
      [...serverReferences(server), ...referencesIn(server.account.settings)].filter(({ path }) => path[0] === 'env'),
    ]),
  ];
  const lacking = references.map(([step, own]): Unknown => [step, own.map(({ path }) => formatPath(path))]);
  const uses = [...lacking, ...unknownInMore].flatMap(([step, values]) => values.map((value) => ({ step, value })));
  const byValue = groupBy(uses, ({ value }) => value);
  const unknown = [...byValue].map(([value, own]) => ({ value, steps: own.map(({ step }) => step) }));
  return {
    data: { steps: [], servers: servers.length, installs: installs.length, unknown },
    text: () => [
      ...unknown.map(({ value, steps }) => oneLine(`Not known yet: ${value}, for ${list(steps, 2)}`)),
      `${infra.name} is valid: ${count(servers.length, 'server')}, ${count(installs.length, 'install')}.`,
    ],
  };
}

/** A cloud has refused such an entry already. Other providers pass it on or ignore it, so nobody is let in by it. */
function warnOfNonKeys({ events }: Context, { settings }: Server): void {
  for (const [index, key] of entriesOf(settings.ssh_keys)) {
    // The warning does not quote the entry, since it may be a private key.
    if (typeof key === 'string' && !/\sAAAA/.test(key))
      events.warn(
        `entry ${Number(index) + 1} of ssh_keys is not an SSH public key. Give the one line of a .pub file, not its path`,
      );
  }
}
