import { ProvisioningError } from '../errors/error.js';
import type { Outcome, StepContext } from '../graph/step.js';
import { perform } from '../hosts/perform.js';
import { reboot } from '../hosts/reboot.js';
import type { Task } from '../hosts/task.js';
import { filesToSend, keptOf } from '../render/environment.js';
import { actionScripts } from '../render/halves.js';
import type { Rendering } from '../render/renderer.js';
import { installPlace, isJobPlace } from '../runner/place.js';
import { isInstalled, type InstallRecord } from '../runner/record.js';
import type { Install, Server } from '../settings/infra.js';
import { awaitRecovery, awaitTurn, hostedClusters, pacingClaims } from './gates.js';
import { maskerOfOutputs } from './install-task.js';
import { newJournal } from './job.js';
import { readKept } from './kept.js';
import { renderNow, scriptLimitsOf } from './rendering.js';
import type { Run } from './run.js';

/** A package to take off a server. */
export interface Removal {
  server: Server;
  kind: Install['kind'];
  name: string;
  place: string;
  /** Its entry, if the settings still have one. */
  install: Install | undefined;
  reason: string | undefined;
}

/** `leaving` holds the places that go from this server too, and so need not be spared. */
export async function uninstall(
  run: Run,
  removal: Removal,
  leaving: Set<string>,
  context: StepContext,
): Promise<Outcome> {
  const { server, place, reason } = removal;
  const host = run.hosts.of(server);
  context.intend('delete');
  if (run.phase === 'check') return { action: 'delete', status: 'planned', reason };
  const need = { lock: run.phase === 'apply', progress: (message: string) => context.progress(message) };
  const record = await host.use(need, (session) => session.stored(place)?.record);
  if (!record) return { action: 'none', status: 'unchanged', reason: 'it is not installed' };
  refuseIfRequired(run, removal, leaving);
  if (run.phase === 'plan') return { action: 'delete', status: 'planned', reason };

  const hosted = hostedClusters(run, server).filter((view) => !leaving.has(view.place));
  await Promise.all(hosted.map((view) => view.seize()));
  await awaitTurn(run, context, server, hosted, pacingClaims(run, server));
  const task = await uninstallTask(run, removal, record, host.reattached.delete(place));
  if (task.scripts.length > 0)
    await perform(task, { host, watcher: context, reboot: (boot) => reboot(run.fleet, host, boot, context) });
  host.expect(place, undefined);
  await host.use({ ...need, patient: true }, (session) => session.forget(place));
  await awaitRecovery(run, context, server, hosted);
  const note = task.scripts.length === 0 && 'it has no uninstall.sh, so only its record went';
  return { action: 'delete', status: 'changed', reason: [reason, note].filter(Boolean).join('; ') || undefined };
}

function refuseIfRequired(run: Run, { server, kind, name }: Removal, leaving: Set<string>): void {
  const records = [...(run.hosts.of(server).records ?? [])].filter(
    ([place]) => !leaving.has(place) && !isJobPlace(place),
  );
  // By the settings that this run applies, it may require something else now.
  const isUpdated = (place: string): boolean =>
    server.installs.some(
      (each) =>
        installPlace(each) === place &&
        run.installs.has(each) &&
        each.requires.every((required) => required.name !== name),
    );
  const [needer] =
    records.find(([place, { record }]) => kind === 'taskserv' && record.requires.includes(name) && !isUpdated(place)) ??
    [];
  if (needer === undefined) return;
  throw new ProvisioningError(
    'still_required',
    `the ${needer.replace('.', ' ')} on ${server.hostname} requires ${name}`,
    {
      hint: 'Uninstall that first.',
    },
  );
}

/** From the library and settings of today where they still can be rendered, else from what the server kept. */
async function uninstallTask(
  run: Run,
  { server, place, install }: Removal,
  record: InstallRecord,
  isReattached: boolean,
): Promise<Task<InstallRecord>> {
  const { secrets } = await readKept(run, server, place, record);
  const rendering = install && !isReattached ? await renderOrNothing(run, install, record) : undefined;
  const begun = newJournal();
  const kept = Object.entries(record).filter(([key]) => record.removing === true || !key.startsWith('ran:'));
  const journal: InstallRecord = {
    ...(Object.fromEntries(kept) as InstallRecord),
    ...begun,
    ...{ running: null, failed: null, reboot: record.removing ? record.reboot : null },
    ...(rendering && {
      folder: `files.${begun.attempt}`,
      uninstall: actionScripts(rendering.folders, 'uninstall').reverse(),
    }),
    installed: isInstalled(record),
    removing: true,
  };
  return {
    place,
    journal: isReattached && record.removing ? record : journal,
    replaces: record.attempt,
    continues: record.removing,
    home: { place, folder: journal.folder },
    files:
      rendering && filesToSend(rendering, keptOf(rendering, [...secrets, ...run.values.secretsIn(rendering.vars)])),
    scripts: journal.uninstall,
    ...scriptLimitsOf(run, install),
    locked: true,
    maskOutputs: maskerOfOutputs(run, record),
  };
}

async function renderOrNothing(run: Run, install: Install, record: InstallRecord): Promise<Rendering | undefined> {
  const asInstalled = { ...install, profile: record.profile, role: record.role };
  return renderNow(run, asInstalled, record.mode).catch(() => undefined);
}
