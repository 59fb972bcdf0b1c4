// One call of a command. The CLI, workflows and the library API all go through `Call.make`.
import type { Flags } from './catalogue/flags.js';
import type { Request } from './catalogue/program.js';
import { takesHostnames } from './catalogue/spec.js';
import type { Graph } from '../engine/driver.js';
import type { Loss } from '../engine/unit.js';
import { Problems, refusal } from '../base/errors/problems.js';
import type { EventStream } from '../engine/events/stream.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import { openContext, type Context } from '../planner/context.js';
import type { Batching } from '../rollout/batches.js';
import type { AccountDeclaration, Install, Server } from '../config/settings/infra.js';
import type { LoadOptions } from '../config/settings/load.js';
import { presentServers, selectEntries, selectServers, withPeers, type Selectors } from '../config/settings/select.js';
import type { Operator } from '../base/operator.js';
import { openWorkspace, operatorOf } from './open-workspace.js';
import { stepsResult, type Result, type RunResult } from './result.js';
import type { Kind } from '../config/library/package.js';
import { releaseAccounts } from '../servers/account-units.js';
import { serverItems } from '../servers/items.js';

/** Whoever calls a command, and the ways to ask them something. */
export interface Caller {
  events: EventStream;
  signal: AbortSignal;
  /** Resolves if they agree to these losses, and throws if not. */
  confirm(losses: Loss[], infraName: string, signal: AbortSignal): Promise<void>;
  /** Asks without echo. Undefined where nobody can be asked. */
  askSecret(question: string, signal: AbortSignal): Promise<string | undefined>;
  /** All of standard input. At a terminal it asks for one line, without echo. */
  readInput?(question: string): Promise<Buffer>;
  /** Shows the events from now on, for a command that runs no steps of its own. */
  showProgress?(): void;
  /** Hears that steps are about to run, for showing and recording them. */
  watch?(workspace: Workspace, watching: Watching): Promise<void>;
  /** For a command inside a workflow: the run that holds the locks, and the operation's batches. */
  runId?: string;
  batching?: Batching;
}

export interface Watching {
  /** `lines` shows what scripts print as it comes, in a terminal too. `terminal` shows progress nowhere else. */
  progress?: 'lines' | 'terminal';
  /** With `lines`: the steps whose output is still shown only if they fail. */
  isQuiet?: (stepId: string) => boolean;
  /** The folder of a run's record that exists already, to add to. */
  folder?: string;
  /** What to tell an operator who interrupts it. */
  afterInterruption?: string;
}

export type Command = (call: Call) => Result | Promise<Result>;

interface Opening extends LoadOptions {
  /** Default: whether --check is given. */
  offline?: boolean;
  /** Default: whether --plan is given, or the command touches nothing. */
  readOnly?: boolean;
}

/** What a command has the engine do. */
interface Work extends Pick<Graph, 'units' | 'name' | 'lock' | 'onStart' | 'leftOver'> {
  /** The servers that it may change. */
  locked?: Server[];
  /** The servers to list afterwards. */
  listed?: Server[];
  /** The accounts that lose servers. Each then removes what no server uses any more. */
  emptied?: AccountDeclaration[];
  deletesKeptVolumes?: boolean;
}

const ASSIGNMENTS = { input: /^([^=]+)=(.*)$/s, var: /^(?!__proto__=)([A-Za-z_][\w-]*)=(.*)$/s };

export class Call {
  readonly args: string[];
  readonly flags: Flags;
  /** The values of --server and --label, with the arguments where those are hostnames. */
  readonly selectors: Selectors;
  /** Mistakes found so far. A command adds its own, and refuses before it touches anything. */
  readonly problems = new Problems();
  readonly batching: Batching | undefined;
  private workspace: Workspace | undefined;

  private constructor(
    readonly request: Request,
    readonly caller: Caller,
  ) {
    this.args = request.args;
    this.flags = request.flags;
    this.selectors = selectorsOf(request);
    this.batching = batchingOf(request.flags) ?? caller.batching;
  }

  /** Makes a call for `work`. Its connections close only after that, since a result that streams still needs them. */
  static async make<Value>(request: Request, caller: Caller, work: (call: Call) => Promise<Value>): Promise<Value> {
    const call = new Call(request, caller);
    try {
      return await work(call);
    } finally {
      await call.workspace?.hosts.close();
    }
  }

  get operator(): Operator {
    return operatorOf(this.caller);
  }

  /** The flags, as the planner takes them. */
  get options(): Context['options'] {
    return { ...this.flags, mode: this.flags.mode || undefined };
  }

  /** The values of --input or --var, by name. */
  assignments(flag: 'input' | 'var'): Record<string, string> {
    const pairs = (this.flags[flag] ?? []).map((pair) => {
      const [, name, value = ''] = ASSIGNMENTS[flag].exec(pair) ?? [];
      // The text is not quoted, since it may be a secret.
      if (name === undefined) throw refusal('usage', `--${flag} takes NAME=VALUE`);
      return [name, value] as const;
    });
    return Object.fromEntries(pairs);
  }

  /** Loads the infra. */
  async open({ offline, readOnly, ...loading }: Opening = {}): Promise<Workspace> {
    const { flags, caller } = this;
    const mode = {
      offline: offline === true || flags.check === true,
      readOnly: readOnly ?? (flags.plan === true || !this.request.spec.touches),
    };
    const options = { ...flags, ...loading, ...mode, runId: caller.runId, lockTimeoutMs: flags.lockTimeout };
    this.workspace = await openWorkspace(caller, options, this.problems);
    return this.workspace;
  }

  /** The selected servers of the settings. A selector that matches none is noted as a mistake. */
  servers({ infra }: Workspace): Server[] {
    return this.problems.attempt(() => selectServers(presentServers(infra), this.selectors)) ?? [];
  }

  /** The selected entries of this kind, in the same way. */
  entries({ infra }: Workspace, kind: Kind, names = this.args): Install[] {
    return this.problems.attempt(() => selectEntries(infra, kind, names, this.selectors)) ?? [];
  }

  /** Loads the infra for a command that runs steps. */
  async start(watching: Watching = {}, opening: Opening = {}): Promise<Workspace> {
    const workspace = await this.open(opening);
    if (!this.flags.check) await this.caller.watch?.(workspace, watching);
    return workspace;
  }

  /** Runs units under the rollout's limits, after asking about their losses. */
  async run(context: Context, work: Work): Promise<RunResult> {
    const { infra, hosts, events } = context;
    const { units, locked = [], listed, emptied = [] } = work;
    const reachable = withPeers(infra, locked).filter((server) => isInService(context, server));
    const release = await releaseAccounts(context, emptied, units, work.deletesKeptVolumes);
    const confirm = async (losses: Loss[]): Promise<void> => {
      const { withBackupAges } = await import('../backups/losses.js');
      return this.caller.confirm(await withBackupAges(context, losses), infra.name, context.signal);
    };
    const report = await context.driver.run({
      ...work,
      units: [...units, ...release.units],
      gate: context.rollout,
      confirm: this.flags.yes ? undefined : confirm,
      lock: async () => {
        await hosts.lockFirst(reachable, (message) => events.warn(message));
        await work.lock?.();
      },
      afterApply: () => ({ servers: listed && serverItems(context, listed), keptVolumes: release.keptVolumes() }),
    });
    if (context.packages.releases.failed.size > 0 && !context.signal.aborted) {
      // The failure has stopped the first rollout, so the way back is one of its own.
      const back = openContext(context, context.options);
      const reverting = (await import('../planner/rollback.js')).revertUnits(back, context.packages);
      report.steps.push(...(await context.driver.run({ units: reverting, gate: back.rollout })).steps);
    }
    return stepsResult(report);
  }
}

function batchingOf({ batch, pause, maxFailures, health, skipHealth }: Flags): Batching | undefined {
  if (!batch && [pause, maxFailures, health, skipHealth].some((flag) => flag !== undefined)) {
    throw refusal('usage', '--pause, --max-failures, --health and --skip-health need --batch');
  }
  if (!batch) return undefined;
  return { sizes: batch, pauseMs: pause, maxFailures, skipHealth, health: health ? { command: health } : undefined };
}

export function selectorsOf({ spec, args, flags }: Request): Selectors {
  const hosts = takesHostnames(spec) ? args : [];
  return { servers: [...hosts, ...(flags.server ?? [])], labels: flags.label ?? [] };
}
