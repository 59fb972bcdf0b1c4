import { ProvisioningError } from '../errors/error.js';
import { refusal } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import { Skip, type StepContext } from '../graph/step.js';
import { formatPath } from '../load/tree.js';
import type { Reference } from '../load/references/deferred.js';
import type { Facts } from '../render/values.js';
import { hasDamagedOutputs, parseOutputs, sealOutputs } from '../runner/outputs.js';
import { installPlace } from '../runner/place.js';
import type { OutputSeal, Stored } from '../runner/record.js';
import { firstRoleOf, type Install, type Server } from '../settings/infra.js';
import { targetOf } from '../settings/target.js';
import { readKept } from './kept.js';
import type { Run, Workspace } from './run.js';

/** An install's outputs. Those that are secret, or contain a secret, are masked from here on. */
export async function outputsOf(workspace: Workspace, stored: Stored, install: Install): Promise<Map<string, string>> {
  const { record } = stored;
  const place = installPlace(install);
  if (hasDamagedOutputs(stored)) {
    throw new ProvisioningError('damaged_record', `the outputs of ${install.id} are damaged`, {
      hint: '"provisioning apply" runs its scripts again, which writes them anew.',
    });
  }
  maskOutputs(workspace, stored, install);
  // This run may never decrypt the secrets inside them, so it takes those from the server.
  const mayHoldSecrets = record.seal ? record.seal.withSecrets.length > 0 : stored.outputs !== '';
  if (mayHoldSecrets) await readKept(workspace, install.server, place, record);
  return parseOutputs(stored.outputs).values;
}

/** Masks the outputs that the manifest or the record calls secret. */
export function maskOutputs({ values }: Workspace, { record, outputs }: Stored, install?: Install): void {
  const { written } = parseOutputs(outputs);
  const keys = [...record.secretOutputs, ...(record.seal?.withSecrets ?? []), ...secretOutputsOf(install)];
  values.markSecret(keys.map((key) => written.get(key)));
}

/** For the outputs of an install whose secrets this run knows. */
export function sealOf({ events }: Workspace, { record, outputs }: Stored): OutputSeal {
  return sealOutputs(outputs, record.salt, (value) => events.masker.text(value) !== value);
}

export function secretOutputsOf(install: Install | undefined): string[] {
  return Object.entries(install?.package?.manifest.outputs ?? {}).flatMap(([key, { secret }]) => (secret ? [key] : []));
}

/** What its server holds of an install. Throws if the server cannot be reached. */
export async function storedOf(run: Run, install: Install): Promise<Stored | undefined> {
  const { server } = install;
  if (run.fleet.isMissing(server) || (run.phase === 'plan' && run.fresh.has(server))) return undefined;
  const host = run.hosts.of(server);
  const failure = host.records ? undefined : await host.reach();
  if (failure) throw failure;
  return host.records?.get(installPlace(install));
}

/** The addresses and outputs that these references name. In a plan, an output that may still change is left unknown. */
export async function factsFor(
  run: Run,
  references: Reference[],
  context?: Pick<StepContext, 'failureOf'>,
  only?: Set<Server>,
): Promise<Facts> {
  const outputs = new Map<string, string>();
  for (const reference of references) {
    const target = targetOf(run.infra, reference);
    if (target.kind !== 'taskserv-output' && target.kind !== 'cluster-output') continue;
    const all = target.kind === 'taskserv-output' ? [target.install] : firstRoleOf(target.cluster);
    const sources = all.filter(({ server }) => only?.has(server) ?? true);
    if (only && sources.length === 0) throw refusal('no_match', `no selected server has ${formatPath(reference.path)}`);
    const source = await firstThatAnswers(run, sources, context).catch((error: unknown) => {
      if (!(error instanceof ProvisioningError) || error.code === 'lock_held') throw error;
      throw error.with({
        message: `cannot read ${formatPath(reference.path)}: ${error.message}`,
        position: reference.locate(),
      });
    });
    if (!source) continue;
    const value = source.outputs.get(target.key);
    if (value === undefined) {
      throw new ProvisioningError('missing_output', `${source.install.id} has no output "${target.key}"`, {
        position: reference.locate(),
        hint:
          suggest(target.key, source.outputs.keys()) ?? 'Its script writes key=value lines to $PROVISIONING_OUTPUT.',
      });
    }
    outputs.set(formatPath(reference.path), value);
  }
  return { ...run.fleet.facts, outputs };
}

/** Undefined where a plan cannot know yet. */
export async function firstThatAnswers(
  run: Run,
  sources: Install[],
  context?: Pick<StepContext, 'failureOf'>,
): Promise<{ install: Install; outputs: Map<string, string> } | undefined> {
  const willChange = (install: Install): boolean => (run.planned.get(install) ?? 'none') !== 'none';
  let failure: unknown;
  for (const install of sources.filter(({ server }) => !server.maintenance || sources.length === 1)) {
    const stored = await storedOf(run, install).catch((error: unknown) => void (failure ??= error));
    if (stored?.record.state !== 'done') continue;
    return willChange(install) ? undefined : { install, outputs: await outputsOf(run, stored, install) };
  }
  const cause = sources.map(({ id }) => context?.failureOf(id)).find((id) => id !== undefined);
  if (cause !== undefined) throw new Skip(cause);
  if (sources.some(willChange)) return undefined;
  if (failure instanceof Error) throw failure;
  const [{ kind, name } = { kind: '', name: '' }] = sources;
  throw new ProvisioningError('output_unavailable', `the ${kind} ${name} is not installed yet`, {
    hint: `Install it first, or run "provisioning apply".`,
  });
}
