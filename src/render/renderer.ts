import { relative } from 'node:path';
import type { InstallMode } from '../../schemas/source/definitions.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { Memo } from '../base/memo.js';
import { PackageFile } from '../config/library/file.js';
import type { Upload } from '../config/library/upload.js';
import { formatBytes } from '../base/limits.js';
import { presentServers } from '../config/settings/select.js';
import { variablesOf } from '../config/settings/variables.js';
import { childOf, formatPath, mapChildren, valueAt, type Tree } from '../config/yaml/tree.js';
import { asText, Deferred, isResolved, referencesIn } from '../config/references/deferred.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Infra, Install } from '../config/settings/infra.js';
import type { Remark } from '../templates/context.js';
import { isUnsetError } from '../templates/filters/index.js';
import type { Dialect } from '../templates/syntax/options.js';
import { PLACEHOLDER_ADDRESS, withMarks, type AddressBook, type Addresses } from './addresses.js';
import { foldersOf, isBuiltInHelper, isCombined, type Folder } from './folders.js';
import { healthOf } from './health.js';
import { readsOf, usesAnsible, type Reads } from './reads.js';
import { TemplateFiles } from './template-files.js';
import { Templates, type TemplateJob } from './templates.js';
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
  /** True if it is rendered as the first release would. */
  isSorted?: boolean;
  /** By path, the hashes of the editors' files that the first release has sent along. They stay in the digest. */
  scraps?: Record<string, string>;
  /** What its templates have said through `warn(message)`, and their likely mistakes. */
  warnings: string[];
  /**
   * The folders with `UNKNOWN_TEXT` for each unknown value, and no placeholder that looks real. A file that does more
   * with such a value than print it is that text as a whole.
   */
  markedFolders(): Folder[];
}

type RenderOptions = Pick<RenderedInstall, 'installedAs' | 'isSorted'>;

/** Renders installs against one view of the servers' addresses. */
export class Renderer {
  private readonly templates: Templates;
  /** For showing: an address that is not known reads as `UNKNOWN_TEXT`. */
  private readonly markedTemplates: Templates;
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
  ) {
    this.templates = new Templates(infra, book);
    this.markedTemplates = new Templates(infra, withMarks(book, UNKNOWN_TEXT));
  }

  /** Mistakes in variables and templates are noted in `problems`. Throws where a folder is missing or malformed. */
  render(
    install: Install,
    mode: InstallMode,
    facts: Facts,
    problems: Problems,
    options: RenderOptions = {},
  ): RenderedInstall {
    this.followAddresses();
    const { installedAs, isSorted } = options;
    const vars = resolveVariables(this.infra, install, this.values, facts, problems);
    const sources = foldersOf(this.infra, install, mode);
    if (isSorted) for (const folder of sources) folder.files = folder.files.map((file) => file.asCheckedOut ?? file);
    const addresses = this.book.addressesOf(install.server);
    const rendering: RenderedInstall = {
      install,
      installedAs,
      isSorted,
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
      markedFolders: () => this.markedFolders(rendering, facts),
    };
    this.refuseSecretsInChecks(install, vars, problems);
    rendering.folders = sources.map((folder) => ({
      ...folder,
      files: folder.files.flatMap((file) => this.renderFile(rendering, folder, file, facts, problems) ?? []),
    }));
    rendering.unknown = [...new Set(rendering.unknown)];
    return rendering;
  }

  /** Forgets what was worked out from addresses that may have changed since. */
  private followAddresses(): void {
    if (this.revision === this.book.revision) return;
    this.revision = this.book.revision;
    this.templates.clear();
    this.markedTemplates.clear();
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

  /** Undefined for a part of another template that cannot be rendered by itself. */
  private renderFile(
    rendering: RenderedInstall,
    folder: Folder,
    file: PackageFile,
    facts: Facts,
    problems: Problems,
  ): PackageFile | undefined {
    const job = jobOf(rendering, folder, file, facts);
    if (!job) return file;
    const { install, vars } = rendering;
    const { reads } = job;
    if (this.renderedBytes > this.mostBytes)
      throw new ProvisioningError('over_limit', `the rendered files are over ${formatBytes(this.mostBytes)} in all`);
    const unknownNames = Object.keys(vars).filter(
      (name) => !isResolved(vars[name]) && (reads.readsAllVars || reads.code.includes(name)),
    );
    const lacksFacts = reads.needsFacts && !facts.system;
    if (lacksFacts) unknownNames.push('facts', 'ansible_');
    const remarks: Remark[] = [];
    let text = '';
    try {
      text = this.templates.render({ ...job, vars: this.withPlaceholders(install, vars) }, remarks);
    } catch (error) {
      if (isUnsetError(error) && TemplateFiles.of(folder.files).isPart(job.template)) return undefined;
      if (error instanceof ProvisioningError && mayStemFrom(error, unknownNames, reads)) text = UNKNOWN_TEXT;
      else problems.note(error);
    }
    const showsAddresses = /ip_addresses|ansible_host/.test(reads.code) || text.includes(PLACEHOLDER_ADDRESS);
    const unknownAddresses = showsAddresses ? this.unknownAmong(install, reads) : [];
    if (unknownNames.length > 0 || unknownAddresses.length > 0)
      rendering.unknownFiles.add(`${folder.source}/${file.path}`);
    rendering.unknown.push(...unknownAddresses, ...(lacksFacts ? [`the system of ${install.server.hostname}`] : []));
    // Drop the remarks that a placeholder may have caused. They come once the value is known.
    if (remarks.length > 0 && !lacksFacts && !this.mayReadPlaceholder(rendering, reads, facts))
      noteRemarks(this.infra, rendering, remarks, problems);
    return this.withText(file, text);
  }

  private mayReadPlaceholder({ install, vars }: RenderedInstall, reads: Reads, facts: Facts): boolean {
    if (ADDRESS_NAMES.some((name) => reads.code.includes(name)) && this.lacksAddresses(install, reads)) return true;
    // Offline, a variable has a stand-in for an unknown address already.
    const hasStandIn = (value: unknown): boolean =>
      facts.standIn !== undefined && asText(value).includes(PLACEHOLDER_ADDRESS);
    const written = variablesOf(install);
    return Object.keys(vars).some((name) => {
      const known = hasStandIn(vars[name]) ? { [name]: childOf(written, name) ?? written } : vars;
      return mayReadUnknown(reads, name, known, install.package?.manifest.vars?.[name]);
    });
  }

  private lacksAddresses(install: Install, reads: Reads): boolean {
    return !this.book.addressesOf(install.server).known || this.unknownAmong(install, reads).length > 0;
  }

  private markedFolders(rendering: RenderedInstall, facts: Facts): Folder[] {
    this.followAddresses();
    const { install, vars, sources, folders } = rendering;
    const mark = (folder: Folder, file: PackageFile): PackageFile | undefined => {
      const job = jobOf(rendering, folder, file, facts);
      if (!job) return undefined;
      const lacksFacts = job.reads.needsFacts && !facts.system;
      const names = [...unknownKeys(vars), ...(this.lacksAddresses(install, job.reads) ? ADDRESS_NAMES : [])];
      if (names.length === 0 && isResolved(vars) && !lacksFacts) return undefined;
      const render = (): string => this.markedTemplates.render({ ...job, vars: withUnknownText(vars) as Tree });
      const text = !lacksFacts && onlyPrints(job.reads, names) ? new Problems().attempt(render) : undefined;
      return new PackageFile(file.path, file.executable, Buffer.from(text ?? UNKNOWN_TEXT));
    };
    return sources.map((folder, index) => {
      const marked = new Map(folder.files.map((file) => [file.path, mark(folder, file)]));
      return { ...folder, files: (folders[index]?.files ?? []).map((file) => marked.get(file.path) ?? file) };
    });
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

  private withPlaceholders(install: Install, vars: Tree): Tree {
    if (isResolved(vars)) return vars;
    const blanks: Tree = { array: [], object: {}, integer: 1, number: 1, boolean: false };
    return mapChildren(vars, (value, name) => {
      const type = install.package?.manifest.vars?.[name]?.type;
      return (
        (value instanceof Deferred && typeof type === 'string' ? blanks[type] : undefined) ?? withUnknownText(value)
      );
    }) as Tree;
  }

  private unknownAmong({ kind, name }: Install, { listsServers, listsMembers }: Reads): string[] {
    const cluster = kind === 'cluster' && listsMembers ? this.infra.clusters.get(name) : undefined;
    return this.unknownAddresses.get(JSON.stringify([listsServers, cluster?.name]), () => {
      const listed = listsServers ? presentServers(this.infra) : (cluster?.members ?? []).map(({ server }) => server);
      const first = listed.find((server) => !this.book.addressesOf(server).known);
      return first ? [`the address of ${first.hostname}`] : [];
    });
  }
}

/** Undefined for a file that is no template. */
function jobOf(rendering: RenderedInstall, folder: Folder, file: PackageFile, facts: Facts): TemplateJob | undefined {
  const { install, vars, withheld, isSorted } = rendering;
  const { template } = file;
  if (!template) return undefined;
  let dialect: Dialect = usesAnsible(install) ? 'ansible' : 'default';
  // The built-in templates sort their maps, so that moving a line in the settings restarts no service.
  const isBuiltIn = isBuiltInHelper(file) || (folder.source === 'library' && install.package?.library === 'built-in');
  if (isBuiltIn || isSorted) dialect = 'sorted';
  const reads = readsOf(install, folder.files, template, dialect === 'ansible');
  return { install, template, files: folder.files, dialect, reads, vars, withheld, facts: facts.system };
}

const withUnknownText = (value: unknown): unknown =>
  value instanceof Deferred ? UNKNOWN_TEXT : mapChildren(value, withUnknownText);

function noteRemarks(
  infra: Infra,
  { install, warnings }: RenderedInstall,
  remarks: Remark[],
  problems: Problems,
): void {
  for (const { kind, message, position: at } of remarks) {
    const text = `${at ? `${relative(infra.folder, at.file)}:${at.line}:${at.column}` : install.name}: ${message}`;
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
function mayStemFrom(error: ProvisioningError, unknownVars: string[], { code, isAnsible }: Reads): boolean {
  if (error.code !== 'template_error' || /is (not supported|unknown)$/.test(error.message)) return false;
  // An Ansible variable can get its value from any other.
  if (isAnsible && !isUnsetError(error)) return unknownVars.length > 0;
  const lines = [error.position, ...error.related].map((each) => each?.text ?? '');
  const bindings = code.match(/\{%[-+]?\s*(for|set|with|if|elif)\b[^]*?%\}/g) ?? [];
  return unknownVars.some((name) =>
    [...lines, ...bindings].some((text) => text.includes(name) || /\bvars\b(?!\.)/.test(text)),
  );
}
