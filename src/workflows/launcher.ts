// Calls commands from inside a workflow's run. Each call reads the files and observes the servers afresh.
import type { Flags } from '../commands/catalogue/flags.js';
import type { Request } from '../commands/catalogue/program.js';
import { Call, callCommand, type Caller, type Command } from '../commands/call.js';
import { statusOf, type Result } from '../commands/result.js';
import { ProvisioningError } from '../base/errors/error.js';
import type { Workspace } from '../hosts/workspace.js';
import { PLAIN_SCREEN } from '../report/style.js';
import type { Batching } from '../rollout/batches.js';
import { randomId } from '../remote/runner/place.js';
import type { Infra } from '../config/settings/infra.js';
import { resolvePath } from '../base/text/path.js';
import type { OperationContext } from './attempt.js';

/** Their paths start at the infra's folder. */
const PATH_FLAGS = ['file', 'output', 'kubeconfig'] as const;

export type FindCommand = (request: Request) => Command;

interface Finished {
  /** What the CLI would have printed. */
  lines: string[];
  /** Its first error, unless it ended with status 0. */
  failure?: ProvisioningError;
}

export class Launcher {
  /** All calls take the servers' locks under this one name. */
  private readonly runId = randomId();
  private readonly answers = new Map<string, Promise<string | undefined>>();

  /** `outer` is the call of `workflow run`. */
  constructor(
    private readonly outer: Call,
    private readonly infra: Infra,
    private readonly commandOf: FindCommand,
  ) {}

  async runCommand(
    surroundings: OperationContext,
    request: Request,
    batching: Batching | undefined,
  ): Promise<Finished> {
    const caller = this.callerFor(surroundings, batching);
    const finished = await callCommand(this.commandOf(request), this.inherit(request), caller, (result) =>
      summarize(request, result),
    );
    surroundings.signal.throwIfAborted();
    return finished;
  }

  /** For work that is no command, such as a script. */
  async withWorkspace<Value>(
    surroundings: OperationContext,
    work: (workspace: Workspace, call: Call) => Promise<Value>,
    batching?: Batching,
  ): Promise<Value> {
    const call = new Call(
      this.inherit({ ...this.outer.request, args: [], flags: {} }),
      this.callerFor(surroundings, batching),
    );
    try {
      const workspace = await call.open();
      call.problems.throwIfAny();
      return await work(workspace, call);
    } finally {
      await call.close();
    }
  }

  private inherit(request: Request): Request {
    const { provider, yes, debug, iptype, lockTimeout, parallel } = this.outer.flags;
    const flags: Flags = {
      infra: this.infra.file,
      provider,
      yes,
      debug,
      iptype,
      lockTimeout,
      parallel,
      ...request.flags,
    };
    for (const name of PATH_FLAGS) {
      const path = flags[name];
      if (path !== undefined) flags[name] = resolvePath(this.infra.folder, path);
    }
    return { ...request, flags };
  }

  private callerFor(surroundings: OperationContext, batching: Batching | undefined): Caller {
    const { caller } = this.outer;
    const asked = new Set<string>();
    return {
      events: surroundings.events,
      signal: surroundings.signal,
      runId: this.runId,
      batching,
      confirm: (losses, infraName, signal) => caller.confirm(losses, infraName, signal),
      askSecret: (question, signal) => {
        // A password is typed once per run. A call that asks a second time has found it wrong.
        const known = asked.has(question) ? undefined : this.answers.get(question);
        const answer = known ?? caller.askSecret(question, signal);
        this.answers.set(question, answer);
        asked.add(question);
        return answer;
      },
    };
  }
}

async function summarize({ name }: Request, result: Result): Promise<Finished> {
  const lines: string[] = [];
  const keep = (more: string[]): Promise<boolean> => {
    for (const line of more) lines.push(line);
    return Promise.resolve(true);
  };
  await result.stream?.(keep, PLAIN_SCREEN);
  await keep(result.text(PLAIN_SCREEN));
  const status = statusOf(result);
  if (status === 0) return { lines };

  const [first, ...others] = result.failures ?? [];
  if (!first) return { lines, failure: new ProvisioningError('command_failed', `${name} exited with ${status}`) };
  const where = first.step === undefined ? '' : `${first.step}: `;
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return { lines, failure: first.error.with({ message: where + first.error.message + more }) };
}
