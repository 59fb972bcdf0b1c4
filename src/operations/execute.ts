import type { Loss, Step, StepResult } from '../graph/step.js';
import type { KeptVolume } from '../providers/provider.js';
import type { Server } from '../settings/infra.js';
import { isInService, type Phase, type Run } from '../steps/run.js';
import type { ServerItem } from './server-list.js';
import { survey } from './survey.js';

/** What a command that runs a graph has to tell. */
export interface Report {
  phase: Phase;
  steps: StepResult[];
  /** Of a plan, for `apply --expect-plan`. */
  digest?: string;
  servers?: ServerItem[];
  keptVolumes?: KeptVolume[];
}

/** Resolves if the operator agrees to these losses, and throws if not. */
export type Confirm = (losses: Loss[]) => Promise<void>;

/** Asks first if anything would be lost, then runs the steps. `locked` are the servers that it may change. */
export async function execute(
  run: Run,
  steps: Step[],
  confirm: Confirm | undefined,
  locked: Server[],
  onStart?: () => void,
): Promise<StepResult[]> {
  if (run.phase === 'apply') {
    const losses = steps.flatMap((step) => step.loss ?? []);
    if (losses.length > 0) await confirm?.(losses);
    await lockUpFront(run, locked);
    // What starts here cannot be taken back, so a lock that is held must refuse first.
    if (onStart) await survey(run, locked, { lock: true });
    onStart?.();
  }
  return run.events.run(steps, run.signal, run.phase === 'apply');
}

/** A change to one member takes the locks of its fellows too. */
export async function lockUpFront(run: Run, servers: Server[]): Promise<void> {
  const { hosts, infra, events } = run;
  const clusters = new Set(
    servers.flatMap(({ installs }) => installs.flatMap(({ kind, name }) => (kind === 'cluster' ? name : []))),
  );
  const fellows = [...clusters].flatMap((name) => infra.clusters.get(name)?.entries.map(({ server }) => server) ?? []);
  const reachable = [...servers, ...fellows].filter((server) => isInService(run, server));
  await hosts.lockFirst(reachable, (message) => events.warn(message));
}
