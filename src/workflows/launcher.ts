// Calls commands from inside a workflow's run. Each call reads the files and observes the servers afresh.
import { resolvePath } from '../base/text/path.js';
import { Call, type Caller, type Command } from '../commands/call.js';
import type { Flags } from '../commands/catalogue/flags.js';
import type { Request } from '../commands/catalogue/program.js';
import type { Workspace } from '../hosts/workspace.js';
import { randomId } from '../remote/runner/place.js';
import type { OperationContext } from './attempt.js';

/** Their paths start at the infra's folder. */
const PATH_FLAGS = ['file', 'output', 'kubeconfig'] as const;

export class Launcher {
  /** All calls take the servers' locks under this one name. */
  private readonly runId = randomId();
  private readonly answers = new Map<string, Promise<string | undefined>>();

  /** `outer` is the call of `workflow run`, and `workspace` what that has loaded. `dispatch` runs any command. */
  constructor(
    private readonly outer: Call,
    readonly workspace: Workspace,
    readonly dispatch: Command,
  ) {}

  call<Value>(context: OperationContext, request: Request, work: (call: Call) => Promise<Value>): Promise<Value> {
    return Call.make(this.inherit(request), this.callerFor(context), work);
  }

  /** Loads the infra afresh for work that is not a command, such as a script. */
  open<Value>(context: OperationContext, work: (workspace: Workspace, call: Call) => Promise<Value>): Promise<Value> {
    return this.call(context, { ...this.outer.request, args: [], flags: {} }, async (call) => {
      const workspace = await call.open();
      call.problems.throwIfAny();
      return work(workspace, call);
    });
  }

  /** Adds the flags of the whole run to one command's own. */
  private inherit(request: Request): Request {
    const { infra } = this.workspace;
    const { provider, yes, debug, iptype, lockTimeout, parallel } = this.outer.flags;
    const inherited = { infra: infra.file, provider, yes, debug, iptype, lockTimeout, parallel };
    const flags: Flags = { ...inherited, ...request.flags };
    for (const name of PATH_FLAGS) {
      const path = flags[name];
      if (path !== undefined) flags[name] = resolvePath(infra.folder, path);
    }
    return { ...request, flags };
  }

  private callerFor(context: OperationContext): Caller {
    const { caller } = this.outer;
    const asked = new Set<string>();
    return {
      ...context,
      runId: this.runId,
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
