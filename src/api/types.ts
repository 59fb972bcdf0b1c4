import type { InstallMode } from '../../schemas/source/definitions.js';
import type { ProvisioningError } from '../base/errors/error.js';
import type { Action, Status } from '../engine/graph/step.js';

/** The command's flags of the same names. */
export interface InfraOptions {
  /** Default: `PROVISIONING_INFRA`, else the nearest `settings.yaml` upward. */
  infra?: string;
  /** Hostnames or globs. Default: all. An empty list is refused, as is an empty map of labels. */
  servers?: string[];
  labels?: Record<string, string>;
  /** Default: `PROVISIONING_PROVIDER`. */
  provider?: string;
  iptype?: 'public' | 'private';
  parallel?: number;
  lockTimeoutMs?: number;
  /** Stops the scripts that run, as Ctrl-C does. The call then rejects with the signal's reason. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface RemovalOptions extends InfraOptions {
  /** Is asked before anything is deleted or replaced. Without it, such a run is refused. */
  confirm?: (losses: string[]) => boolean | Promise<boolean>;
  deleteVolumes?: boolean;
  skipDrain?: boolean;
  /** No network at all. */
  check?: boolean;
}

export interface ApplyOptions extends RemovalOptions {
  mode?: InstallMode;
  force?: boolean;
  /** Default: as the settings say. */
  verify?: boolean;
  prune?: boolean;
  diff?: boolean;
  /** The `digest` of the plan that was reviewed. */
  expectPlan?: string;
}

/** Secrets are masked in all of these. */
export type Progress =
  | { type: 'progress'; id: string; message: string }
  | { type: 'output'; id: string; bytes: Uint8Array }
  | { type: 'result'; step: StepReport }
  | { type: 'warning'; message: string };

export interface StepReport {
  id: string;
  action: Action;
  status: Status;
  reason: string | undefined;
  diff: string | undefined;
  durationMs: number;
  error: ProvisioningError | undefined;
}

export interface RunReport {
  /** False if a step failed. */
  ok: boolean;
  steps: StepReport[];
  /** Of a plan. */
  digest: string | undefined;
}

export interface ValidationReport {
  servers: number;
  installs: number;
  /** Values that are not at hand, and the steps that could not be checked in full without them. */
  unknown: { value: string; steps: string[] }[];
}
