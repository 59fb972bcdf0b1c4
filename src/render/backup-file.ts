import { quote } from '../base/text/shell.js';
import { backupScriptsOf } from '../config/library/package.js';
import { findScript } from './folders.js';
import type { RenderedInstall } from './renderer.js';

/**
 * Shell text that tells the package `backups` how to run this install's backup scripts and health checks, with no
 * operator. It lies beside `env`, and each of its functions is called there. Undefined for a package without `backup`.
 */
export function backupFileOf({ install, folders, checks }: RenderedInstall): string | undefined {
  const { version = '', backup } = install.package?.manifest ?? {};
  if (!backup) return undefined;
  const commands = new Map<string, { source: string; words: string[] }>();
  for (const [key, path] of backupScriptsOf(install.package?.manifest)) {
    const script = findScript(folders, path);
    if (script) commands.set(key, { source: script.source, words: [...script.interpreter, `./${script.name}`] });
  }
  const health = checks.map(({ command }) => `sh -ec ${quote(command)}`).join('\n');
  commands.set('health', { source: folders[0]?.source ?? 'library', words: ['sh', '-ec', health] });
  const functions = [...commands].map(
    ([key, { source, words }]) =>
      `exec_${key}() { cd ${source} && . ../env && export PROVISIONING_SOURCE=${source} && exec ${words.map(quote).join(' ')}; }`,
  );
  const facts = `version=${quote(version)} stream=${quote(backup.stream ?? '')} scripts=${quote([...commands.keys()].join(' '))}`;
  return `${[facts, ...functions].join('\n')}\n`;
}
