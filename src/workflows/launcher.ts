// Calls commands from inside a workflow's run. Each call reads the files and observes the servers afresh.
import { resolvePath } from '../base/text/path.js';
import { Call, callCommand, type Caller, type Command } from '../commands/call.js';
import type { Flags } from '../commands/catalogue/flags.js';
import type { Request } from '../commands/catalogue/program.js';
import type { Result } from '../commands/result.js';
import type { Infra } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';
import { randomId } from '../remote/runner/place.js';
import type { Batching } from '../rollout/batches.js';
import { batchingOf, type OperationAttempt, type OperationContext } from './attempt.js';

/** Their paths start at the infra's folder. */
const PATH_FLAGS = ['file', 'output', 'kubeconfig'] as const;

export type FindCommand = (request: Request) => Command;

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

  /** Runs a command, and hands its result to `use`. */
  call<Value>(attempt: OperationAttempt, request: Request, use: (result: Result) => Promise<Value>): Promise<Value> {
    const caller = this.callerFor(attempt, batchingOf(attempt));
    return callCommand(this.commandOf(request), this.inherit(request), caller, use);
  }

  /** Loads the infra afresh for work that is not a command, such as a script. */
  async withWorkspace<Value>(
    context: OperationContext,
    work: (workspace: Workspace, call: Call) => Promise<Value>,
    batching?: Batching,
  ): Promise<Value> {
    const request = this.inherit({ ...this.outer.request, args: [], flags: {} });
    const call = new Call(request, this.callerFor(context, batching));
    try {
      const workspace = await call.open();
      call.problems.throwIfAny();
      return await work(workspace, call);
    } finally {
      await call.close();
    }
  }

  /** Adds the flags of the whole run to one command's own. */
  private inherit(request: Request): Request {
    const { provider, yes, debug, iptype, lockTimeout, parallel } = this.outer.flags;
    const inherited = { infra: this.infra.file, provider, yes, debug, iptype, lockTimeout, parallel };
    const flags: Flags = { ...inherited, ...request.flags };
    for (const name of PATH_FLAGS) {
      const path = flags[name];
      if (path !== undefined) flags[name] = resolvePath(this.infra.folder, path);
    }
    return { ...request, flags };
  }

  private callerFor(context: OperationContext, batching: Batching | undefined): Caller {
    const { caller } = this.outer;
    const asked = new Set<string>();
    return {
      events: context.events,
      signal: context.signal,
      runId: this.runId,
      batching,
      confirm: (losses, infraName, signal) => caller.confirm(losses, infraName, signal),
      askSecret: (question, signal) => {
        // Ask for each password once per run. If the same call asks again, the answer was wrong, so ask anew.
        const known = asked.has(question) ? undefined : this.answers.get(question);
        const answer = known ?? caller.askSecret(question, signal);
        this.answers.set(question, answer);
        asked.add(question);
        return answer;
      },
    };
  }
}
