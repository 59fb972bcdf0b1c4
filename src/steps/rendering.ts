import type { InstallMode } from '../../schemas/source/definitions.js';
import { Problems } from '../errors/problems.js';
import type { StepContext } from '../graph/step.js';
import type { Task } from '../hosts/task.js';
import { referencesIn } from '../load/references/deferred.js';
import type { Rendering } from '../render/renderer.js';
import { notKnown } from '../render/values.js';
import type { InstallRecord } from '../runner/record.js';
import type { Install } from '../settings/infra.js';
import { variablesOf } from '../settings/variables.js';
import { durationOr } from '../text/duration.js';
import { factsFor } from './outputs.js';
import type { Run } from './run.js';

/** The mode that the command or the settings name, if either does. */
export function namedMode(run: Run, install: Install): InstallMode | undefined {
  return (run.named.has(install) ? run.options.mode : undefined) ?? install.mode;
}

export function modeOf(run: Run, install: Install, record: InstallRecord | undefined): InstallMode {
  return namedMode(run, install) ?? record?.mode ?? run.replacing?.modes.get(install) ?? 'library';
}

interface RenderOptions {
  context?: Pick<StepContext, 'failureOf'>;
  /** Leaves out the variables that need an output which is not there. */
  lenient?: boolean;
}

/** Renders with what the providers and servers say. Only a plan, or a lenient caller, may be left with unknowns. */
export async function renderNow(
  run: Run,
  install: Install,
  mode: InstallMode,
  options: RenderOptions = {},
): Promise<Rendering> {
  const written = variablesOf(install);
  const references = referencesIn(written);
  if (references.length > 0) await run.values.unlock(written);
  const facts = await factsFor(run, references, options.context).catch((error: unknown) => {
    if (!options.lenient) throw error;
    return run.fleet.facts;
  });
  const problems = new Problems();
  const rendering = run.renderer.render(install, mode, facts, problems);
  if (run.phase === 'apply' && !options.lenient) {
    for (const reference of referencesIn(rendering.vars)) problems.include(notKnown(reference));
  }
  problems.throwIfAny();
  return rendering;
}

export function scriptLimitsOf(run: Run, install: Install | undefined): Pick<Task, 'timeoutMs' | 'retries' | 'trace'> {
  const manifest = install?.package?.manifest;
  return {
    timeoutMs: durationOr(install?.entry.timeout ?? manifest?.timeout, 0),
    retries: install?.entry.retries ?? manifest?.retries,
    trace: run.options.debug,
  };
}
