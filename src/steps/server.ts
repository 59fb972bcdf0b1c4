import type { Outcome, StepContext } from '../graph/step.js';
import { runningTimeoutOf } from '../hosts/host.js';
import type { Difference, Machine, MachineSpec } from '../providers/provider.js';
import { fingerprintOf } from '../render/digest.js';
import type { Server } from '../settings/infra.js';
import { serverReferences } from '../settings/variables.js';
import { formatPrice } from '../text/price.js';
import { addressMilestone } from './dependencies.js';
import { restarting } from './gates.js';
import { machineSpecOf } from './machine-spec.js';
import { factsFor } from './outputs.js';
import type { Run } from './run.js';
import { UNCHANGED } from './trivial.js';

export interface ServerGoal {
  /** False where the server must exist already, and is only waited for. */
  manages: boolean;
  /** True where installs follow, which saves them a round trip. */
  locks: boolean;
}

/** Plans or makes one server, and waits until it is ready. */
export class ServerStep {
  constructor(
    private readonly run: Run,
    private readonly server: Server,
    private readonly context: StepContext,
    private readonly goal: ServerGoal,
  ) {}

  async execute(): Promise<Outcome> {
    const { run, server, context, goal } = this;
    const isManaged = goal.manages && server.account.type.traits.ownsServers;
    const outcome: Outcome = isManaged ? await this.converge() : UNCHANGED;
    context.reach(addressMilestone(server.hostname));
    const isUp =
      run.phase === 'apply' ||
      (!run.fresh.has(server) && run.fleet.machineOf(server)?.state !== 'stopped') ||
      !isManaged;
    if (isUp) await this.ready(goal.locks && run.phase === 'apply');
    return outcome;
  }

  private async ready(lock: boolean): Promise<void> {
    const { run, server, context } = this;
    const progress = (message: string): void => context.progress(message);
    await run.hosts.of(server).use({ lock, patient: run.phase === 'apply', progress }, () => undefined);
  }

  private async converge(): Promise<Outcome> {
    const { run, server, context } = this;
    const machine = run.fleet.machineOf(server);
    const isNew = !machine || (machine.state === 'pending' && machine.unfinished !== false);
    const references = serverReferences(server).filter(({ path }) => path[0] === 'servers' || path[0] === 'clusters');
    // What counts only at creation need not be at hand for a server that exists.
    const facts = await factsFor(run, references, context).catch((error: unknown) => {
      if (isNew) throw error;
      return run.fleet.facts;
    });
    const spec = await machineSpecOf(run, server, { ...facts, lenient: !isNew || run.phase === 'plan' });
    return isNew ? this.create(spec, machine) : this.update(spec, machine);
  }

  private async create(spec: MachineSpec, halfMade: Machine | undefined): Promise<Outcome> {
    const { run, server, context } = this;
    const action = run.replacing?.server === server ? 'replace' : 'create';
    context.intend(action);
    run.fresh.add(server);
    if (run.phase === 'plan') {
      const price = await run.fleet.accountOf(server).price(spec);
      const reason = [halfMade ? 'half made' : 'new', ...(price ? [`${formatPrice(price)} a month`] : [])].join('; ');
      const { authorizedKeys, user_data: userData, ...shown } = spec;
      return {
        action,
        status: 'planned',
        reason,
        fingerprint: fingerprintOf([shown, run.events.masker.text(userData ?? '')]),
      };
    }
    await this.boot('creating', (account) => account.create(spec, runningTimeoutOf(server)));
    return { action, status: 'changed', reason: halfMade && 'finished what an earlier run began' };
  }

  private async update(spec: MachineSpec, machine: Machine): Promise<Outcome> {
    const { run, server, context } = this;
    const account = run.fleet.accountOf(server);
    const found = await account.differences(spec, machine);
    const inPlace = found.filter(({ needs }) => needs !== 'replacement');
    const waiting = found.filter(({ needs }) => needs === 'replacement').map(describe);
    const isStopped = machine.state === 'stopped' || machine.state === 'pending';
    // Only a written `false` lifts the protection, so that it outlives a line that was deleted by mistake.
    const protect = server.settings.protect as boolean | undefined;
    const marksDiffer = protect !== undefined && protect !== (machine.marks.protect ?? false);
    const { origin, immutable } = spec.marks;
    const hasMoved = origin !== machine.marks.origin || immutable !== machine.marks.immutable;
    const changes = [
      ...(isStopped ? ['it is stopped'] : []),
      ...(hasMoved ? [run.infra.topologies?.describeMove(machine.marks, spec.marks) ?? 'it leaves its topology'] : []),
      ...inPlace.map(describe),
      ...(marksDiffer ? [`protect → ${protect}`] : []),
    ];
    if (waiting.length > 0)
      run.events.warn(
        `${server.hostname}: ${waiting.join('; ')}. "provisioning server replace ${server.hostname}" does that`,
      );
    const reason = [...changes, ...waiting].join('; ') || undefined;
    if (changes.length === 0) return { action: 'none', status: 'unchanged', reason };
    context.intend('update');
    if (run.phase === 'plan') return { action: 'update', status: 'planned', reason };

    if (hasMoved) await account.mark(machine, { origin, immutable });
    if (marksDiffer) await account.mark(machine, { protect });
    const update = (): Promise<void> => account.update(spec, machine, inPlace, runningTimeoutOf(server));
    if (!isStopped && inPlace.some(({ needs }) => needs === 'restart'))
      await restarting(run, context, server, () => this.boot('resizing', update));
    else if (inPlace.length > 0) await run.fleet.change(server, update);
    const now = run.fleet.machineOf(server);
    if (now?.state === 'stopped') await this.boot('starting', () => account.start(now, runningTimeoutOf(server)));
    else if (now?.state === 'pending')
      await this.boot('starting', () => account.create(spec, runningTimeoutOf(server)));
    return { action: 'update', status: 'changed', reason };
  }

  private async boot(doing: string, work: Parameters<Run['fleet']['change']>[1]): Promise<void> {
    const { run, server, context } = this;
    await context.hold([run.serverLimit.claim(server.hostname)]);
    context.progress(doing);
    await run.fleet.change(server, work);
    await run.hosts.of(server).expectBoot();
  }
}

function describe({ key, from, to, needs }: Difference): string {
  return `${key} ${from} → ${to}${needs === 'nothing' ? '' : ` needs a ${needs}`}`;
}
