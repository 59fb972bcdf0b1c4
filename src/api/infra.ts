// Each function does what its command does. Mistakes come as one `Refusal`; a step that fails is in the report.
import type { ApplyOptions, InfraOptions, RemovalOptions, RunReport, ValidationReport } from './types.js';

/** It loads late, so that a provider that imports this package does not pay for the engine. */
const engine = (): Promise<typeof import('./run.js')> => import('./run.js');

export async function validate(options: InfraOptions = {}): Promise<ValidationReport> {
  return (await engine()).validate(options);
}

export async function plan(options: ApplyOptions = {}): Promise<RunReport> {
  return (await engine()).run('plan', options);
}

export async function apply(options: ApplyOptions = {}): Promise<RunReport> {
  return (await engine()).run('apply', options);
}

export async function destroy(options: RemovalOptions = {}): Promise<RunReport> {
  return (await engine()).run('destroy', options);
}
