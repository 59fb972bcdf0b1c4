import type { InstallMode } from '../../schemas/source/definitions.js';
import type { Batching } from './batches/batching.js';
import type { EventStream } from '../events/stream.js';
import { Limit } from '../graph/limit.js';
import type { Action } from '../graph/step.js';
import type { Fleet } from '../hosts/fleet.js';
import type { Hosts } from '../hosts/hosts.js';
import type { Operator } from '../operator.js';
import { withoutPlaceholders } from '../render/addresses.js';
import type { RenderedCopies } from '../render/keep.js';
import { Renderer } from '../render/renderer.js';
import type { Values } from '../render/values.js';
import type { Infra, Install, Server } from '../settings/infra.js';

/** An infra, and the means to reach what it describes. It lasts for one command. */
export interface Workspace {
  infra: Infra;
  values: Values;
  fleet: Fleet;
  hosts: Hosts;
  copies: RenderedCopies;
  events: EventStream;
  operator: Operator;
  signal: AbortSignal;
}

/** `check` uses no network, `plan` only looks, and `apply` acts. All three run the same graph. */
export type Phase = 'check' | 'plan' | 'apply';

export interface RunOptions {
  /** These two apply only to the installs that were asked for, and not to what those require. */
  mode?: InstallMode;
  force?: boolean;
  parallel?: number;
  maxUnavailable?: string;
  batching?: Batching;
  bootstrap?: string;
  rejoin?: string[];
  skipEvict?: boolean;
  allowDowngrade?: boolean;
  deleteVolumes?: boolean;
  diff?: boolean;
  debug?: boolean;
}

/** What the steps of one graph share. */
export interface Run extends Workspace {
  phase: Phase;
  /** Renders with the providers' addresses. */
  renderer: Renderer;
  options: RunOptions;
  /** The installs that have a step, and those among them that were asked for. */
  installs: Set<Install>;
  named: Set<Install>;
  /** What `plan` has found for each install so far. */
  planned: Map<Install, Action>;
  /** Servers that hold nothing yet: made in this run, or to be made by this plan. */
  fresh: Set<Server>;
  /** Set by `server replace`: other servers take only what its replacement changes. */
  replacing?: { server: Server; all: Server[]; modes: Map<Install, InstallMode> };
  serverLimit: Limit;
}

export function startRun(workspace: Workspace, phase: Phase, options: RunOptions): Run {
  return {
    ...workspace,
    renderer: new Renderer(
      workspace.infra,
      workspace.values,
      phase === 'apply' ? withoutPlaceholders(workspace.fleet) : workspace.fleet,
    ),
    phase,
    options,
    installs: new Set(),
    named: new Set(),
    planned: new Map(),
    fresh: new Set(),
    serverLimit: new Limit(options.parallel ?? Infinity),
  };
}

/** One object per run and key, made when it is first asked for. */
export function perRun<Key, Value>(make: (run: Run, key: Key) => Value): (run: Run, key: Key) => Value {
  const runs = new WeakMap<Run, Map<Key, Value>>();
  return (run, key) => {
    const values = runs.get(run) ?? new Map<Key, Value>();
    runs.set(run, values);
    const value = values.get(key) ?? make(run, key);
    values.set(key, value);
    return value;
  };
}

/** Whether a server may be contacted: it is not in maintenance, nor known to be missing. */
export function isInService({ phase, fleet }: Run, server: Server): boolean {
  return !server.maintenance && (phase === 'check' || !fleet.isMissing(server));
}
