import { ProvisioningError } from '../../base/errors/error.js';
import { firstErrorOf } from '../../base/errors/problems.js';
import { link, type Node } from './node.js';
import { Skip, type Action, type Claim, type Step, type StepContext, type StepResult } from './step.js';

export interface Observer {
  progress(step: Step, message: string): void;
  output(step: Step, bytes: Buffer): void;
  finished(result: StepResult): void;
}

interface Waiter {
  node: Node;
  claims: Claim[];
  admit(): void;
  refuse(error: Error): void;
}

type Ending = Omit<StepResult, 'id' | 'info' | 'durationMs'>;

/** Runs each step as soon as its needs are met. The results are in the order of `steps`. */
export function runGraph(steps: Step[], signal: AbortSignal, observer: Observer): Promise<StepResult[]> {
  return new Scheduler(steps, signal, observer).run();
}

class Scheduler {
  private readonly nodes: Map<string, Node>;
  private readonly ready: Node[];
  private readonly waiters = new Set<Waiter>();
  /** Steps that are at work: started, and waiting neither for a claim nor for the step that they follow. */
  private working = 0;
  private unsettled: number;
  private advancing = false;
  private onEnd: () => void = () => undefined;

  constructor(
    private readonly steps: Step[],
    private readonly signal: AbortSignal,
    private readonly observer: Observer,
  ) {
    this.nodes = link(steps);
    this.unsettled = this.nodes.size;
    this.ready = [...this.nodes.values()].filter((node) => node.step && node.unmet === 0);
  }

  async run(): Promise<StepResult[]> {
    const advance = (): void => this.advance();
    this.signal.addEventListener('abort', advance);
    await new Promise<void>((resolve) => {
      this.onEnd = resolve;
      advance();
    });
    this.signal.removeEventListener('abort', advance);
    return this.steps.flatMap((step) => this.nodes.get(step.id)?.result ?? []);
  }

  private advance(): void {
    if (this.advancing) return;
    this.advancing = true;
    for (const node of this.ready) this.start(node);
    this.ready.length = 0;
    for (const waiter of this.waiters) this.tryAdmit(waiter);
    this.advancing = false;
    if (this.working === 0) this.breakDeadlock();
    if (this.unsettled === 0) this.onEnd();
  }

  private breakDeadlock(): void {
    for (const waiter of this.waiters) if (waiter.claims.every((claim) => claim.isPreference)) return waiter.admit();
    const waiters = [...this.waiters];
    const stuck = waiters.find(({ claims }) => !claims.some((claim) => claim.awaitsSteps)) ?? waiters[0];
    const refusal = stuck?.claims.find((claim) => !claim.admits())?.refusal?.();
    stuck?.refuse(refusal ?? new ProvisioningError('blocked', 'a limit that it counts against is never freed'));
  }

  private start(node: Node): void {
    const { step } = node;
    if (!step) return;
    const cause = node.needs.map(failureOf).find((id) => id !== undefined);
    if (cause !== undefined || this.signal.aborted) {
      return this.settle(
        node,
        this.endingFor(cause === undefined ? this.signal.reason : new Skip(cause), 'unknown'),
        0,
      );
    }
    this.working++;
    void this.execute(node, step);
  }

  private async execute(node: Node, step: Step): Promise<void> {
    const startedAt = performance.now();
    let action: Action = 'unknown';
    const context: StepContext = {
      id: step.id,
      signal: this.signal,
      behind: () => {
        skipIfFailed(node.follows);
        return node.follows?.result ? undefined : node.follows?.token;
      },
      handOff: (token) => this.handOff(node, token),
      caughtUp: () => this.caughtUp(node),
      hold: (claims) => this.hold(node, claims),
      reach: (id) => {
        const milestone = this.nodes.get(id);
        if (milestone) this.settle(milestone, { action: 'none', status: 'unchanged' }, 0);
        this.advance();
      },
      hasEnded: (id) => !this.nodes.has(id) || this.nodes.get(id)?.result !== undefined,
      failureOf: (id) => failureOf(this.nodes.get(id)),
      intend: (intended) => (action = intended),
      progress: (message) => this.observer.progress(step, message),
      output: (bytes) => this.observer.output(step, bytes),
    };
    let ending: Ending;
    try {
      ending = await step.run(context);
    } catch (error) {
      ending = this.endingFor(error, action);
    }
    // Time spent queued behind another step is not this one's.
    const durationMs = performance.now() - Math.max(startedAt, node.follows?.settledAt ?? 0);
    // A step never ends before the one that it follows, and counts only if that one succeeded or it really ran.
    await this.caughtUp(node).catch((error: unknown) => {
      if (ending.status !== 'changed') ending = this.endingFor(error, action);
    });
    for (const claim of node.claims ?? []) claim.release?.(ending.status !== 'failed' && ending.status !== 'skipped');
    this.working--;
    this.settle(node, ending, Math.max(0, durationMs));
    this.advance();
  }

  private endingFor(error: unknown, action: Action): Ending {
    if (error instanceof Skip) return { action, status: 'skipped', reason: error.message, cause: error.failedStep };
    const isAbort = error === this.signal.reason || (error instanceof Error && error.name === 'AbortError');
    if (this.signal.aborted && isAbort) return { action, status: 'skipped', reason: 'the run was interrupted' };
    const failure = firstErrorOf(error);
    return { action, status: 'failed', reason: failure.message, error: failure };
  }

  private settle(node: Node, ending: Ending, durationMs: number): void {
    if (node.result) return;
    node.result = { id: node.id, info: node.step?.info, durationMs, ...ending };
    node.settledAt = performance.now();
    this.unsettled--;
    if (node.step) this.observer.finished(node.result);
    for (const milestone of node.milestones) this.settle(milestone, { ...ending, cause: failureOf(node) }, 0);
    for (const resume of node.onSettled ?? []) resume();
    // Let go of what only its run needed.
    node.token = node.claims = node.onSettled = undefined;
    this.release(node.handedOff ? node.dependents : [...node.followers, ...node.dependents]);
  }

  private release(nodes: readonly Node[]): void {
    for (const node of nodes) if (--node.unmet === 0) this.ready.push(node);
  }

  private handOff(node: Node, token: unknown): void {
    node.token = token;
    if (node.handedOff) return;
    node.handedOff = true;
    this.release(node.followers);
    this.advance();
  }

  private async caughtUp({ follows }: Node): Promise<void> {
    if (follows && !follows.result) {
      await new Promise<void>((resolve) => {
        (follows.onSettled ??= []).push(() => {
          this.working++;
          resolve();
        });
        if (--this.working === 0) this.advance();
      });
    }
    skipIfFailed(follows);
    if (follows?.result?.status === 'skipped') this.signal.throwIfAborted();
  }

  private hold(node: Node, claims: Claim[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.waiters.delete(waiter);
        this.working++;
      };
      const waiter: Waiter = {
        node,
        claims,
        admit: () => (leave(), resolve()),
        refuse: (error) => (leave(), reject(error)),
      };
      this.waiters.add(waiter);
      this.working--;
      this.tryAdmit(waiter);
      // A step that has to wait may have just found out that another is down, which lets that one go first.
      const mayFreeOthers = this.waiters.has(waiter) && claims.some((claim) => claim.isPreference);
      if (this.working === 0 || mayFreeOthers) this.advance();
    });
  }

  private tryAdmit(waiter: Waiter): void {
    try {
      this.signal.throwIfAborted();
      // Every claim is asked, since any of them may turn the step away.
      if (waiter.claims.map((claim) => claim.admits()).includes(false)) return;
    } catch (error) {
      return waiter.refuse(error as Error);
    }
    for (const claim of waiter.claims) claim.take?.();
    (waiter.node.claims ??= []).push(...waiter.claims);
    waiter.admit();
  }
}

function skipIfFailed(node: Node | undefined): void {
  const cause = failureOf(node);
  if (cause !== undefined) throw new Skip(cause);
}

function failureOf(node: Node | undefined): string | undefined {
  return node?.result?.cause ?? (node?.result?.status === 'failed' ? node.id : undefined);
}
