import type { InstallMode } from '../../schemas/source/definitions.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { Memo } from '../base/memo.js';
import { PackageFile } from '../config/library/file.js';
import type { Upload } from '../config/library/upload.js';
import { formatBytes } from '../base/limits.js';
import { presentServers } from '../config/settings/select.js';
import { variablesOf } from '../config/settings/variables.js';
import type { Source } from '../config/yaml/source.js';
import { childOf, formatPath, mapChildren, valueAt, type Tree } from '../config/yaml/tree.js';
import { asText, Deferred, isResolved, referencesIn } from '../config/references/deferred.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Infra, Install, Server } from '../config/settings/infra.js';
import { PLACEHOLDER_ADDRESS, withMarks, type AddressBook, type Addresses } from './addresses.js';
import type { Remark } from './engine.js';
import { foldersOf, isCombined, type Folder } from './folders.js';
import { healthOf } from './health.js';
import { templateCode } from './tags.js';
import { listsMembers, listsServers, Templates, type TemplateGlobals } from './templates.js';
import { ADDRESS_NAMES, mayReadUnknown, onlyPrints, unknownKeys } from './unknowns.js';
import { uploadsOf } from './uploads.js';
import type { Facts, Values } from './values.js';
import { resolveVariables, withheldFrom } from './variables.js';

export const UNKNOWN_TEXT = '(not known yet)';

/** An install as it would be sent. */
export interface RenderedInstall extends Pick<InstallRecord, 'checks' | 'services'> {
  install: Install;
  /** For a renamed package: its first name, by which its scripts have named things on the server. */
  installedAs?: string;
  /** The outputs of its release's before_rollout. They are no part of the digest. */
  rollout?: Record<string, string>;
  mode: InstallMode;
  /** Before and after rendering. */
  sources: Folder[];
  folders: Folder[];
  /** An unknown value is still a reference. */
  vars: Tree;
  /** By variable. */
  uploads: Map<string, Upload>;
  /** The names of those that only other roles get. */
  withheld: string[];
  addresses: Addresses;
  /** What is not known yet, as the user would name it. */
  unknown: string[];
  /** `SOURCE/PATH` of the files that depend on it. */
  unknownFiles: Set<string>;
  note: string | undefined;
  /** What its templates have said through `warn(message)`. */
  warnings: string[];
  /**
   * The folders with `UNKNOWN_TEXT` for each unknown value, and no placeholder that looks real. A file that does more
   * with such a value than print it is that text as a whole.
   */
  markedFolders(): Folder[];
}

/** Renders installs against one view of the servers' addresses. */
export class Renderer {
  private readonly templates = new Templates();
  private readonly unknownAddresses = new Memo<string[]>();
  private readonly latest = new Map<PackageFile, { text: string; file: PackageFile }>();
  private renderedBytes = 0;
  private revision: number | undefined;

  constructor(
    private readonly infra: Infra,
    private readonly values: Values,
    private readonly book: AddressBook,
    /** How much it may render in all. */
    private readonly mostBytes = Infinity,
  ) {}

  /** Mistakes in variables and templates are noted in `problems`. Throws where a folder is missing or malformed. */
  render(install: Install, mode: InstallMode, facts: Facts, problems: Problems, installedAs?: string): RenderedInstall {
    this.followAddresses();
    const vars = resolveVariables(this.infra, install, this.values, facts, problems);
    const sources = foldersOf(this.infra, install, mode);
    const addresses = this.book.addressesOf(install.server);
    const rendering: RenderedInstall = {
      install,
      installedAs,
      mode,
      sources,
      folders: [],
      vars,
      uploads: uploadsOf(this.infra, install, vars, problems),
      withheld: withheldFrom(install, this.values, facts),
      addresses,
      ...healthOf({ install, installedAs, vars, addresses }, problems),
      unknown: referencesIn(vars).map(({ path }) => formatPath(path)),
      unknownFiles: new Set(),
      note:
        isCombined(mode) && sources.length === 1 ? 'library half only: the server has no folder of its own' : undefined,
      warnings: [],
      markedFolders: () => this.markedFolders(rendering),
    };
    this.refuseSecretsInChecks(install, vars, problems);
    rendering.folders = sources.map(({ source, files }) => ({
      source,
      files: files.map((file) => this.renderFile(rendering, source, file, facts, problems)),
    }));
    rendering.unknown = [...new Set(rendering.unknown)];
    return rendering;
  }

  /** Forgets what was worked out from addresses that may have changed since. */
  private followAddresses(): void {
    if (this.revision === this.book.revision) return;
    this.revision = this.book.revision;
    this.templates.clear();
    this.unknownAddresses.clear();
  }

  private refuseSecretsInChecks(install: Install, vars: Tree, problems: Problems): void {
    for (const { path, locate } of referencesIn(install.package?.manifest.health)) {
      if (this.values.secretsIn(valueAt({ vars }, ...path)).length === 0) continue;
      problems.add('invalid_package', `this health check would put the secret ${formatPath(path)} on a command line`, {
        position: locate(),
        hint: 'A `command` check can read it from "$VAR_NAME".',
      });
    }
  }

  private renderFile(
    rendering: RenderedInstall,
    source: string,
    file: PackageFile,
    facts: Facts,
    problems: Problems,
  ): PackageFile {
    const { template } = file;
    if (!template) return file;
    const { install, vars, withheld } = rendering;
    if (this.renderedBytes > this.mostBytes)
      throw new ProvisioningError('over_limit', `the rendered files are over ${formatBytes(this.mostBytes)} in all`);
    const code = templateCode(template);
    const usesAll = /\bvars\b(?!\.)/.test(code);
    const unknownVars = Object.keys(vars).filter((name) => !isResolved(vars[name]) && (usesAll || code.includes(name)));
    const context = { vars: this.withPlaceholders(install, vars), withheld, server: this.describe(install.server) };
    const shared = this.shared(install, template);
    const remarks: Remark[] = [];
    const text = problems.attempt(() => {
      try {
        return this.templates.render(template, shared, context, remarks);
      } catch (error) {
        if (error instanceof ProvisioningError && mayStemFrom(error, unknownVars, code)) return UNKNOWN_TEXT;
        throw error;
      }
    });
    const showsAddresses = code.includes('ip_addresses') || text?.includes(PLACEHOLDER_ADDRESS);
    const unknownAddresses = showsAddresses ? this.unknownAmong(shared, install, template) : [];
    if (unknownVars.length > 0 || unknownAddresses.length > 0) rendering.unknownFiles.add(`${source}/${file.path}`);
    rendering.unknown.push(...unknownAddresses);
    // Drop the remarks that a placeholder may have caused. They come once the value is known.
    if (remarks.length > 0 && !this.mayReadPlaceholder(rendering, template, facts))
      noteRemarks(rendering, remarks, problems);
    return this.withText(file, text ?? '');
  }

  private mayReadPlaceholder({ install, vars }: RenderedInstall, template: Source, facts: Facts): boolean {
    const code = templateCode(template);
    if (ADDRESS_NAMES.some((name) => code.includes(name)) && this.lacksAddresses(install, template)) return true;
    // Offline, a variable has a stand-in for an unknown address already.
    const hasStandIn = (value: unknown): boolean =>
      facts.standIn !== undefined && asText(value).includes(PLACEHOLDER_ADDRESS);
    const written = variablesOf(install);
    return Object.keys(vars).some((name) => {
      const known = hasStandIn(vars[name]) ? { [name]: childOf(written, name) ?? written } : vars;
      return mayReadUnknown(template, name, known, install.package?.manifest.vars?.[name]);
    });
  }

  private lacksAddresses(install: Install, template: Source): boolean {
    if (!this.book.addressesOf(install.server).known) return true;
    return this.unknownAmong(this.shared(install, template), install, template).length > 0;
  }

  private markedFolders({ install, vars, withheld, sources, folders }: RenderedInstall): Folder[] {
    this.followAddresses();
    const mark = (file: PackageFile): PackageFile | undefined => {
      const { template } = file;
      if (!template) return undefined;
      const names = [...unknownKeys(vars), ...(this.lacksAddresses(install, template) ? ADDRESS_NAMES : [])];
      if (names.length === 0 && isResolved(vars)) return undefined;
      const book = withMarks(this.book, UNKNOWN_TEXT);
      const context = { vars: withUnknownText(vars), withheld, server: this.describe(install.server, book) };
      const render = (): string => this.templates.render(template, this.shared(install, template, book), context);
      const text = onlyPrints(template, names) ? new Problems().attempt(render) : undefined;
      return new PackageFile(file.path, file.executable, Buffer.from(text ?? UNKNOWN_TEXT));
    };
    return sources.map(({ source, files }, index) => ({
      source,
      files: files.map((file, at) => mark(file) ?? folders[index]?.files[at] ?? file),
    }));
  }

  /** Reuses the last result if the text is the same, so that all servers share one copy of a large file. */
  private withText(source: PackageFile, text: string): PackageFile {
    const latest = this.latest.get(source);
    if (latest?.text === text) return latest.file;
    const file = new PackageFile(source.path, source.executable, Buffer.from(text));
    this.latest.set(source, { text, file });
    this.renderedBytes += file.size;
    return file;
  }

  private withPlaceholders(install: Install, vars: Tree): unknown {
    if (isResolved(vars)) return vars;
    const blanks: Tree = { array: [], object: {}, integer: 1, number: 1, boolean: false };
    return mapChildren(vars, (value, name) => {
      const type = install.package?.manifest.vars?.[name]?.type;
      return (
        (value instanceof Deferred && typeof type === 'string' ? blanks[type] : undefined) ?? withUnknownText(value)
      );
    });
  }

  private shared(install: Install, template: Source, book = this.book): TemplateGlobals {
    const withServers = listsServers(template);
    const withMembers = listsMembers(template);
    const cluster =
      install.kind === 'cluster' ? { name: install.name, profile: install.profile, role: install.role } : undefined;
    const members = (): object[] =>
      this.membersOf(install).map(({ server, role }) => ({ ...this.describe(server, book), role }));
    return {
      key: JSON.stringify([cluster, withServers, withMembers, book === this.book]),
      globals: () => ({
        infra: { name: this.infra.name },
        ...(withServers && { servers: presentServers(this.infra).map((server) => this.describe(server, book)) }),
        ...(cluster && { cluster: withMembers ? { ...cluster, members: members() } : cluster }),
      }),
    };
  }

  private unknownAmong({ key }: TemplateGlobals, install: Install, template: Source): string[] {
    return this.unknownAddresses.get(key, () => {
      const members = listsMembers(template) ? this.membersOf(install).map(({ server }) => server) : [];
      const listed = listsServers(template) ? presentServers(this.infra) : members;
      const first = listed.find((server) => !this.book.addressesOf(server).known);
      return first ? [`the address of ${first.hostname}`] : [];
    });
  }

  private membersOf({ kind, name }: Install): Install[] {
    return kind === 'cluster' ? (this.infra.clusters.get(name)?.members ?? []) : [];
  }

  private describe(server: Server, book = this.book): object {
    const { pub, priv, devices = [] } = book.addressesOf(server);
    const written = isResolved(server.settings.storages)
      ? (server.settings.storages as { name: string }[] | undefined)
      : [];
    const storages = (written ?? []).map((storage) => ({
      filesystem: 'ext4',
      mount_path: '',
      ...storage,
      device: devices.find(({ name }) => name === storage.name)?.device ?? '',
    }));
    return { hostname: server.hostname, labels: server.labels, ip_addresses: { pub, priv }, storages };
  }
}

const withUnknownText = (value: unknown): unknown =>
  value instanceof Deferred ? UNKNOWN_TEXT : mapChildren(value, withUnknownText);

function noteRemarks({ install, warnings }: RenderedInstall, remarks: Remark[], problems: Problems): void {
  for (const { kind, message } of remarks) {
    const text = `${install.name}: ${message}`;
    if (kind === 'warn') {
      warnings.push(text);
      continue;
    }
    // Name the entry's line without showing it, since the value that is refused may be on it, and be a secret.
    const position = install.locate();
    const seeAlso = position?.seeAlso && { ...position.seeAlso, text: '', seeAlso: undefined };
    problems.add('invalid_value', text, { position: position && { ...position, text: '', seeAlso } });
  }
}

/** Whether a placeholder may be the cause: an unknown variable is on the failing line, or in a `for`, `set` or `if`. */
function mayStemFrom(error: ProvisioningError, unknownVars: string[], code: string): boolean {
  if (error.code !== 'template_error') return false;
  const lines = [error.position, ...error.related].map((each) => each?.text ?? '');
  const bindings = code.match(/\{%[-+]?\s*(for|set|with|if|elif)\b[^]*?%\}/g) ?? [];
  return unknownVars.some((name) =>
    [...lines, ...bindings].some((text) => text.includes(name) || /\bvars\b(?!\.)/.test(text)),
  );
}
