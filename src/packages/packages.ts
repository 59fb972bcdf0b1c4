import type { InstallMode } from '../../schemas/source/definitions.js';
import type { Io } from '../engine/unit.js';
import { Problems } from '../base/errors/problems.js';
import type { Task } from '../hosts/task.js';
import { isBlank, isStarting, type Workspace } from '../hosts/workspace.js';
import { referencesIn, type Reference } from '../config/references/deferred.js';
import { withoutPlaceholders, type AddressBook } from '../render/addresses.js';
import { keepAsInstalled } from '../render/as-installed.js';
import { RenderedCopies } from '../render/keep.js';
import { Renderer, type RenderedInstall } from '../render/renderer.js';
import { factsScript, parseFacts, type SystemFacts } from '../render/system-facts.js';
import { notKnown } from '../render/values.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import { serverStepId, type Infra, type Install, type Server } from '../config/settings/infra.js';
import { withRequirements } from '../config/settings/select.js';
import { targetOf } from '../config/settings/target.js';
import { variablesOf } from '../config/settings/variables.js';
import { durationOr } from '../base/text/duration.js';
import { resolvePath } from '../base/text/path.js';
import { templatesOf } from './dependencies.js';
import { readFacts } from './outputs.js';
import { Releases } from './releases.js';
import { Verifier } from './verifier.js';

export interface PackageOptions {
  /** These two apply only to the installs that were named, and not to what those require. */
  mode?: InstallMode;
  force?: boolean;
  allowDowngrade?: boolean;
  diff?: boolean;
  /** Default: as the settings say. */
  verify?: boolean;
}

interface RenderOptions {
  io?: Pick<Io, 'failureOf'>;
  /** Leaves out the variables that need an address or an output which is not there. */
  lenient?: boolean;
  /** Leaves the servers that this run removes out of `servers`. */
  withoutLeaving?: boolean;
}

/** The installs that one command works on, and the rendering of their files. */
export class Packages {
  readonly named: ReadonlySet<Install>;
  /** The named ones, and what they require. */
  readonly selected: ReadonlySet<Install>;
  readonly copies: RenderedCopies;
  readonly releases: Releases;
  /** Only in a run that looks for drift. */
  readonly verifier: Verifier | undefined;
  private readonly addresses: AddressBook;
  private readonly renderer: Renderer;
  private withLeaving: Renderer | undefined;

  constructor(
    readonly workspace: Workspace,
    named: Install[],
    readonly options: PackageOptions,
  ) {
    const { infra, values, fleet, events } = workspace;
    this.named = new Set(named);
    this.selected = withRequirements(named);
    this.copies = new RenderedCopies(infra, events.masker);
    this.releases = new Releases(values);
    this.verifier = (options.verify ?? infra.settings.verify) ? new Verifier(workspace) : undefined;
    this.addresses = withoutPlaceholders(fleet, (server) => this.isComing(server));
    this.renderer = new Renderer(infra, values, this.addresses);
  }

  /** Has templates go on listing these servers, which this run removes only after its installs. */
  keepListed(leaving: Server[]): void {
    const { infra, values } = this.workspace;
    const servers = new Map(infra.servers);
    for (const server of leaving) servers.set(server.hostname, { ...server, absent: false });
    this.withLeaving = new Renderer({ ...infra, servers }, values, this.addresses);
  }

  /** The mode that the command or the settings name, if either does. */
  namedMode(install: Install): InstallMode | undefined {
    return (this.named.has(install) ? this.options.mode : undefined) ?? install.mode;
  }

  modeOf(install: Install, record: InstallRecord | undefined): InstallMode {
    return this.namedMode(install) ?? record?.mode ?? 'library';
  }

  isForced(install: Install): boolean {
    return this.options.force === true && this.named.has(install);
  }

  /** Renders with what the providers and servers say. A value stays unknown only if a pending change decides it. */
  async render(install: Install, mode: InstallMode, options: RenderOptions = {}): Promise<RenderedInstall> {
    const { io, lenient, withoutLeaving } = options;
    const { workspace } = this;
    const written = variablesOf(install);
    const references = referencesIn(written);
    if (references.length > 0) await workspace.values.unlock(written);
    const unlessLenient = (error: unknown): undefined => {
      if (!lenient) throw error;
    };
    const known = (await readFacts(workspace, references, io).catch(unlessLenient)) ?? workspace.fleet.facts;
    const facts = { ...known, system: await this.systemOf(install).catch(unlessLenient) };
    const problems = new Problems();
    let { renderer } = this;
    if (this.withLeaving && install.kind === 'taskserv' && !withoutLeaving) renderer = this.withLeaving;
    const host = workspace.hosts.of(install.server);
    const place = installPlace(install);
    const formerName = host.folderOf(place) === place ? undefined : install.entry.renamed_from;
    const record = host.record(place);
    const installedAs = record?.installedAs ?? formerName;
    const rendering = renderer.render(install, mode, facts, problems, { installedAs });
    for (const reference of referencesIn(rendering.vars)) {
      if (!lenient && !this.isPending(reference)) problems.include(notKnown(reference));
    }
    problems.throwIfAny();
    for (const warning of rendering.warnings) workspace.events.warn(warning);
    if (this.isForced(install)) return rendering;
    const kept = keepAsInstalled(rendering, record, (noted) =>
      renderer.render(install, mode, facts, noted, { installedAs, isSorted: true }),
    );
    if (kept.isSorted) {
      const cause = 'an earlier version rendered its files otherwise, as with sorted maps';
      workspace.events.warn(`${install.name}: ${cause}. They stay until it next changes, or is installed with --force`);
    }
    return kept;
  }

  /** Asks the server about its system, if a template reads that and the server is there to be asked. */
  private async systemOf(install: Install): Promise<SystemFacts | undefined> {
    const { workspace } = this;
    const { server } = install;
    const readers = templatesOf(workspace.infra, install).filter(({ needsFacts }) => needsFacts);
    if (readers.length === 0 || isBlank(workspace, server) || isStarting(workspace, server)) return undefined;
    const request = requests.script(factsScript(readers.some(({ isAnsible }) => isAnsible)));
    const { bytes } = await workspace.hosts.of(server).use({}, (session) => session.run(request));
    return parseFacts(bytes.toString());
  }

  /** Renders an install before its turn, as far as its values are known. Undefined if that fails: its step will say why. */
  renderAhead(install: Install, record: InstallRecord | undefined): Promise<RenderedInstall | undefined> {
    return this.render(install, this.modeOf(install, record), { lenient: true }).catch(() => undefined);
  }

  private isPending(reference: Reference): boolean {
    const target = targetOf(this.workspace.infra, reference);
    // `readFacts` leaves an output out only if it is pending.
    return target.kind === 'address' ? this.isComing(target.server) : this.workspace.driver.upstream.hasPending();
  }

  private isComing({ hostname }: Server): boolean {
    return this.workspace.driver.upstream.pending(serverStepId(hostname)) !== undefined;
  }
}

export function scriptLimitsOf(
  { debug }: Workspace,
  install: Install | undefined,
): Pick<Task, 'timeoutMs' | 'retries' | 'trace'> {
  const manifest = install?.package?.manifest;
  return {
    timeoutMs: durationOr(install?.entry.timeout ?? manifest?.timeout, 0),
    retries: install?.entry.retries ?? manifest?.retries,
    trace: debug,
  };
}

/** Where the files that an install's scripts leave in $PROVISIONING_FETCH go. */
export function fetchFolderOf({ folder }: Infra, { entry, server, name }: Install): string {
  return resolvePath(folder, entry.target_save_path ?? `fetched/${server.hostname}/${name}`);
}
