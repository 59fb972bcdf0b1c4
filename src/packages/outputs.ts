// What scripts write to $PROVISIONING_OUTPUT, and the references that read it.
import type { Io } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { Skip } from '../engine/graph/step.js';
import { readKept } from '../hosts/kept.js';
import type { Task } from '../hosts/task.js';
import { readInstall, type Workspace } from '../hosts/workspace.js';
import type { Reference } from '../config/references/deferred.js';
import { formatPath } from '../config/yaml/tree.js';
import type { Facts } from '../render/values.js';
import { hasDamagedOutputs, parseOutputs, sealOutputs } from '../remote/runner/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import type { OutputSeal, Script, Stored } from '../remote/runner/record.js';
import { firstRoleOf, type Install } from '../config/settings/infra.js';
import { targetOf, type Target } from '../config/settings/target.js';
import { readBalancerValue } from './balancer-values.js';

/** An install's outputs. Those that are secret, or contain a secret, are masked from here on. */
export async function readOutputs(
  workspace: Workspace,
  stored: Stored,
  install: Install,
): Promise<Map<string, string>> {
  const { record } = stored;
  if (hasDamagedOutputs(stored)) {
    throw new ProvisioningError('damaged_record', `the outputs of ${install.id} are damaged`, {
      hint: '"provisioning apply" runs its scripts again, which writes them anew.',
    });
  }
  maskOutputs(workspace, stored, install);
  // This run may never decrypt the secrets inside them, so it takes those from the server.
  const mayHoldSecrets = record.seal ? record.seal.withSecrets.length > 0 : stored.outputs !== '';
  if (mayHoldSecrets) await readKept(workspace, install.server, installPlace(install), record);
  return parseOutputs(stored.outputs).values;
}

/** Masks the outputs that the manifest or the record calls secret. */
export function maskOutputs(workspace: Workspace, { record, outputs }: Stored, install?: Install): void {
  const keys = [...record.secretOutputs, ...(record.seal?.withSecrets ?? []), ...secretOutputsOf(install)];
  outputMasker(workspace, keys)?.(outputs);
}

/** For a task: masks the outputs with these keys before its log is shown. Undefined if there are none. */
export function outputMasker({ values }: Workspace, keys: string[]): Task['maskOutputs'] {
  if (keys.length === 0) return undefined;
  return (text) => {
    const { written } = parseOutputs(text);
    values.markSecret(keys.map((key) => written.get(key)));
  };
}

/** Call it only while this run knows the install's secrets. */
export function sealOf({ events }: Workspace, { record, outputs }: Stored): OutputSeal {
  return sealOutputs(outputs, record.salt, (value) => events.masker.text(value) !== value);
}

export function secretOutputsOf(install: Install | undefined): string[] {
  return Object.entries(install?.package?.manifest.outputs ?? {}).flatMap(([key, { secret }]) => (secret ? [key] : []));
}

export function requireWellFormed(outputs: string, script: Script | undefined): void {
  const { mistake } = parseOutputs(outputs);
  if (mistake === undefined) return;
  throw new ProvisioningError('invalid_output', `${script?.name} wrote a malformed $PROVISIONING_OUTPUT: ${mistake}`, {
    hint: 'Write key=value, or for several lines: key<<END, the lines, then END.',
  });
}

/** The installs that can answer for an output, in the order in which they are asked. */
export function sourcesOf(target: Target): Install[] {
  if (target.kind === 'taskserv-output') return [target.install];
  return target.kind === 'cluster-output' ? firstRoleOf(target.cluster) : [];
}

/** The addresses and outputs that these references name. An output that a pending change may alter is left out. */
export async function readFacts(
  workspace: Workspace,
  references: Reference[],
  io?: Pick<Io, 'failureOf'>,
): Promise<Facts> {
  const outputs: Facts['outputs'] = new Map();
  for (const reference of references) {
    const target = targetOf(workspace.infra, reference);
    let value: string | string[] | undefined;
    if (target.kind === 'balancer') value = await readBalancerValue(workspace, target, reference);
    if ('key' in target) value = await readOutput(workspace, reference, sourcesOf(target), target.key, io);
    if (value !== undefined) outputs.set(formatPath(reference.path), value);
  }
  return { ...workspace.fleet.facts, outputs };
}

export async function readOutput(
  workspace: Workspace,
  { path, locate }: Reference,
  sources: Install[],
  key: string,
  io?: Pick<Io, 'failureOf'>,
): Promise<string | undefined> {
  const source = await firstThatAnswers(workspace, sources, io).catch((error: unknown) => {
    if (!(error instanceof ProvisioningError) || error.code === 'lock_held') throw error;
    throw error.with({ message: `cannot read ${formatPath(path)}: ${error.message}`, position: locate() });
  });
  if (!source || source.outputs.has(key)) return source?.outputs.get(key);
  throw new ProvisioningError('missing_output', `${source.install.id} has no output "${key}"`, {
    position: locate(),
    hint: suggest(key, source.outputs.keys()) ?? 'Its script writes key=value lines to $PROVISIONING_OUTPUT.',
  });
}

/** The outputs of the first of these that is installed and can be reached. Undefined while a change to it is pending. */
export async function firstThatAnswers(
  workspace: Workspace,
  sources: Install[],
  io?: Pick<Io, 'failureOf'>,
): Promise<{ install: Install; outputs: Map<string, string> } | undefined> {
  const isPending = ({ id }: Install): boolean => workspace.driver.upstream.pending(id) !== undefined;
  let failure: unknown;
  for (const install of sources.filter(({ server }) => !server.maintenance || sources.length === 1)) {
    const stored = await readInstall(workspace, install).catch((error: unknown) => {
      failure ??= error;
    });
    if (!stored || stored.record.state !== 'done') continue;
    return isPending(install) ? undefined : { install, outputs: await readOutputs(workspace, stored, install) };
  }
  const cause = sources.map(({ id }) => io?.failureOf(id)).find((id) => id !== undefined);
  if (cause !== undefined) throw new Skip(cause);
  if (sources.some(isPending)) return undefined;
  if (failure instanceof Error) throw failure;
  const message = `the ${sources[0]?.kind} ${sources[0]?.name} is not installed yet`;
  throw new ProvisioningError('output_unavailable', message, {
    hint: 'Install it first, or run "provisioning apply".',
  });
}
