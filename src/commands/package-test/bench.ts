// Runs the tool's own commands on the throwaway infra of a test, and looks at its servers.
import { setMaxListeners } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ProvisioningError } from '../../base/errors/error.js';
import type { Install } from '../../config/settings/infra.js';
import { EventStream } from '../../engine/events/stream.js';
import type { Workspace } from '../../hosts/workspace.js';
import { inspect, type Inspection } from '../../packages/drift.js';
import { askProviders } from '../../planner/context.js';
import { installPlace } from '../../remote/runner/place.js';
import { Call, type Caller } from '../call.js';
import { COMMANDS } from '../catalogue/catalogue.js';
import type { Flags } from '../catalogue/flags.js';
import { nameOf, type CommandSpec } from '../catalogue/spec.js';
import { statusOf, type Result } from '../result.js';
import type { TestSettings, TestSubject, Variation } from './settings.js';

export type Dispatch = (call: Call) => Promise<Result>;

const DELETE_TIMEOUT_MS = 5 * 60_000;

export const testFailure = (message: string, hint?: string): ProvisioningError =>
  new ProvisioningError('test_failed', message, { hint });

export class TestBench {
  /** Replaced for the clean-up, which must also follow an interruption. */
  signal: AbortSignal;

  constructor(
    readonly subject: TestSubject,
    readonly settings: TestSettings,
    readonly folder: string,
    private readonly outer: Call,
    private readonly dispatch: Dispatch,
  ) {
    this.signal = outer.caller.signal;
  }

  declare(variation: Variation = {}): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const text = stringify(this.settings.build(variation, this.folder), { aliasDuplicateObjects: false });
    writeFileSync(join(this.folder, 'settings.yaml'), text, { mode: 0o600 });
  }

  /** Throws the command's first error. */
  async run(name: string, args: string[] = [], flags: Flags = {}): Promise<Result> {
    const result = await this.call(name, args, flags, this.dispatch);
    this.signal.throwIfAborted();
    const [failure] = result.failures ?? [];
    if (failure)
      throw failure.error.with({ message: [failure.step, failure.error.message].filter(Boolean).join(': ') });
    if (statusOf(result) !== 0) throw testFailure(`${name} exited with ${statusOf(result)}`);
    return result;
  }

  /** Calls `look` for each of the package's installs, with what its server is like now. */
  inspect<Found>(
    look: (inspection: Inspection, install: Install, workspace: Workspace) => Found | Promise<Found>,
  ): Promise<Found[]> {
    const { kind, found } = this.subject;
    return this.call('status', [], {}, async (call) => {
      const workspace = await call.open();
      await askProviders(workspace, call.problems);
      const own = [...workspace.infra.installs.values()].filter(
        (each) => each.kind === kind && each.name === found.name && !each.absent && !each.server.absent,
      );
      return Promise.all(
        own.map(async (install) => {
          await workspace.hosts.of(install.server).connect({ waits: true });
          const inspection = (await inspect(workspace, install.server, [installPlace(install)])).get(
            installPlace(install),
          );
          if (!inspection) throw testFailure(`${install.server.hostname} has lost its record of the install`);
          return look(inspection, install, workspace);
        }),
      );
    });
  }

  /** Asks only the provider, so that no script of the package can hold it up. */
  async deleteServers(): Promise<void> {
    this.declare({ isEmpty: true });
    await this.call('destroy', [], {}, async (call) => {
      const workspace = await call.open();
      await askProviders(workspace, call.problems);
      for (const declaration of workspace.infra.accounts.values()) {
        const account = workspace.fleet.accountOf({ account: declaration });
        const removal = { deleteVolumes: true };
        await Promise.all(account.all().map((machine) => account.delete(machine, DELETE_TIMEOUT_MS, removal)));
        await account.release(removal);
      }
    });
  }

  private call<Value>(
    name: string,
    args: string[],
    flags: Flags,
    work: (call: Call) => Promise<Value>,
  ): Promise<Value> {
    const { events: shown } = this.outer.caller;
    const { verbose, debug } = this.outer.flags;
    const events = verbose || debug ? shown : new EventStream(shown.masker);
    setMaxListeners(0, this.signal);
    const caller: Caller = {
      events,
      signal: this.signal,
      confirm: () => Promise.resolve(),
      askSecret: (question, signal) => this.outer.caller.askSecret(question, signal),
    };
    const spec = COMMANDS.find((each) => nameOf(each) === name) as CommandSpec;
    return Call.make({ name, spec, args, flags: { ...flags, debug, infra: this.folder, yes: true } }, caller, work);
  }
}
