// Finds syntax errors in the packages' shell scripts. It refuses only what must fail on the server, and warns of the rest.
import { existsSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import pLimit from 'p-limit';
import type { Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { oncePerObject } from '../base/memo.js';
import type { PackageFile } from '../config/library/file.js';
import { isResolved } from '../config/references/deferred.js';
import type { Infra, Install } from '../config/settings/infra.js';
import { ownFolderOf } from '../config/settings/installs.js';
import type { Workspace } from '../hosts/workspace.js';
import { entryScripts, type Folder } from '../render/folders.js';
import { UNKNOWN_TEXT, type RenderedInstall } from '../render/renderer.js';
import { complaintOf, hasCurrentBash, type Shell, type ShellComplaint } from '../render/shell-syntax.js';

const SHELLS_AT_ONCE = 4;
/** The scripts that are run by their name alone, besides the entry. */
const LIFECYCLE = /^(uninstall|admit|evict|probe)\.sh$/;

interface Script {
  install: Install;
  /** Before rendering. */
  folder: Folder;
  file: PackageFile;
  /** After rendering. */
  text: string;
  shell: Shell;
}

interface Finding extends ShellComplaint {
  /** Why it may be valid on the server all the same. */
  doubt?: string;
}

export async function checkScripts(
  { infra, events }: Workspace,
  renderings: Iterable<RenderedInstall>,
  problems: Problems,
): Promise<void> {
  const scripts = distinctScripts(renderings);
  const findings = await pLimit(SHELLS_AT_ONCE).map(scripts, examine);
  for (const [index, script] of scripts.entries()) {
    const finding = findings[index];
    if (!finding) continue;
    const position = positionOf(infra, script, finding.line);
    const message = wordingOf(script, finding);
    if (finding.doubt === undefined) problems.add('script_syntax', message, { position });
    else events.warn(`${relative(infra.folder, position.file)}:${position.line}: ${message}. ${finding.doubt}`);
  }
}

function distinctScripts(renderings: Iterable<RenderedInstall>): Script[] {
  const scripts = new Map<string, Script>();
  const seen = new Set<PackageFile>();
  for (const rendering of renderings) {
    const { install, sources } = rendering;
    let marked: Folder[] | undefined;
    for (const [index, folder] of sources.entries()) {
      // The built-in packages are checked when they are released.
      if (folder.source === 'library' && install.package?.library === 'built-in') continue;
      const written = new Map(folder.files.map((file) => [file.path, file]));
      for (const [at, result] of (rendering.folders[index]?.files ?? []).entries()) {
        const file = written.get(result.path) ?? result;
        let rendered = result;
        if (seen.has(rendered) || !isScript(file)) continue;
        seen.add(rendered);
        if (rendering.unknownFiles.has(`${folder.source}/${file.path}`) && !isResolved(rendering.vars)) {
          marked ??= rendering.markedFolders();
          rendered = marked[index]?.files[at] ?? rendered;
        }
        const text = textOf(rendered).replaceAll(UNKNOWN_TEXT, 'unknown');
        const shell = shellOf(text, install, rendering.folders[index] ?? folder);
        if (!shell) continue;
        // Renderings that differ only in the hostname or in numbers parse alike, so a fleet costs one check.
        const shape = file.template ? text.replaceAll(install.server.hostname, 'host').replace(/\d+/g, '0') : text;
        const key = [shell, file.path, shape].join('\0');
        if (!scripts.has(key)) scripts.set(key, { install, folder, file, text, shell });
      }
    }
  }
  return [...scripts.values()];
}

const textOf = ({ content }: PackageFile): string => (Buffer.isBuffer(content) ? content.toString() : '');

const isScript = oncePerObject(
  ({ path, content }: PackageFile): boolean =>
    Buffer.isBuffer(content) &&
    (path.endsWith('.sh') || content.toString('latin1', 0, 2) === '#!') &&
    !content.includes(0),
);

/** Undefined for another language. A script with no shebang may be read by its folder's entry, and counts as that. */
function shellOf(text: string, install: Install, folder: Folder): Shell | undefined {
  const shebang = /^#!(.*)/.exec(text)?.[1] ?? entryScripts(install, [folder])[0]?.interpreter.join(' ') ?? '';
  const name = /^\s*(?:\S*\/)?(?:env\s+(?:-S\s*)?)?(sh|dash|bash)(\s|$)/.exec(shebang)?.[1];
  if (name === undefined) return undefined;
  return name === 'bash' ? 'bash' : 'sh';
}

async function examine(script: Script): Promise<Finding | undefined> {
  const { shell, text } = script;
  const complaint = await complaintOf(shell, text);
  // A shell never reads what follows a plain `exit` or `exec`, such as a payload.
  const end = complaint && /^(exit\b|exec +[^\s<>&\d]).*(?<!\\)\n/m.exec(text);
  if (end && !(await complaintOf(shell, text.slice(0, end.index + end[0].length)))) return undefined;
  if (!complaint) return undefined;

  if (!(await hasCurrentBash())) return { ...complaint, doubt: `The server's ${shell} may be newer, and accept it` };
  if (shell === 'sh' && !(await complaintOf('bash', text)))
    return {
      ...complaint,
      doubt: 'Only bash accepts this, and on Debian and Ubuntu sh is not bash. Start the script with #!/bin/bash',
    };
  if (/^\s*alias /m.test(text)) return { ...complaint, doubt: 'An alias may make it valid' };
  return isRun(script) ? complaint : { ...complaint, doubt: 'That matters only if it is run as it is' };
}

/** Whether it is an entry or a hook, or a script reads it with `.`. Any other may be a pattern that is filled in later. */
function isRun({ install, folder, file }: Script): boolean {
  if (Object.values(install.package?.manifest.hooks ?? {}).includes(file.path)) return true;
  if (LIFECYCLE.test(file.path) || entryScripts(install, [folder])[0]?.name === file.path) return true;
  const reads = folder.files.filter(isScript).flatMap((each) => textOf(each).match(/^\s*(\.|source) .*/gm) ?? []);
  return reads.some((line) => line.split(/[\s/"']/).includes(basename(file.path)));
}

function wordingOf({ file: { template, path }, shell }: Script, { message, line }: Finding): string {
  if (!template) return `${shell} cannot parse ${path}: ${message}`;
  // Leave out a word that the shell quotes from a value, since a part of a secret would not be masked.
  const shown = message.replace(/`(.*)'|"([^"]*)"/g, (quoted, fromBash?: string, fromSh?: string) => {
    const word = fromBash ?? fromSh ?? '';
    return template.text.includes(word) || /^(\W{1,3}|fi|then|do|done|esac|newline)$/.test(word) ? quoted : '…';
  });
  return `${shell} cannot parse line ${line} of the rendered ${path}: ${shown}`;
}

function positionOf(infra: Infra, script: Script, line: number): Position {
  const { template } = script.file;
  const lines = script.text.replace(/\n$/, '').split('\n');
  // At the end of the file, a shell names the line after the last.
  const index = Math.max(0, Math.min(line, lines.length) - 1);
  const text = lines[index] ?? '';
  if (!template) return { file: pathOf(infra, script), line: index + 1, column: 1, text };
  // Tags add and remove lines, so look for this one in the template. A rendered line is never shown.
  const written = template.text.split('\n');
  const isUnique = written.includes(text) && written.indexOf(text) === written.lastIndexOf(text);
  if (isUnique) return { file: template.file, line: written.indexOf(text) + 1, column: 1, text };
  return { file: template.file, line: Math.min(index + 1, written.length), column: 1, text: '' };
}

/** Where a script is on this machine: in its folder, or else in the library that `include` has found it in. */
function pathOf(infra: Infra, { install, folder, file }: Script): string {
  const found = install.package;
  const own = found && folder.source === 'library' ? join(found.folder, install.profile) : ownFolderOf(infra, install);
  const path = join(own, file.path);
  return existsSync(path) || !found ? path : (infra.library.findFile(file.path, found) ?? path);
}
