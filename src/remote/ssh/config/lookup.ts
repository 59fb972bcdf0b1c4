import { homedir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { ProvisioningError } from '../../../base/errors/error.js';
import { Memo } from '../../../base/memo.js';
import { runSsh } from '../openssh/program.js';
import { matchesAny } from '../patterns.js';
import type { SshTarget } from '../types.js';
import { readConfigFile, type Block, type ConfigFile, type Option } from './file.js';

const SSH_PROCESSES = 8;
const FILE_LISTS = new Set(['userknownhostsfile', 'globalknownhostsfile']);

export const userConfigPath = (): string => join(homedir(), '.ssh', 'config');

/** The user's SSH configuration, read once. */
export class SshConfig {
  private file: ConfigFile | undefined;
  private readonly answers = new Memo<Promise<Option[]>>();
  private readonly limitProcesses = pLimit(SSH_PROCESSES);

  /**
   * Applies the blocks that match the target's address or its name. A HostName counts only in the former.
   * Returns their options in the order of the file, and the `alias` under which `ssh` finds them.
   */
  async lookUp(target: SshTarget): Promise<{ alias: string; options: Option[] }> {
    this.file ??= readConfigFile(userConfigPath());
    const { blocks, needsSsh } = this.file;
    const name = target.name.toLowerCase();
    const host = target.host.toLowerCase();
    const applying = blocks.filter((block) => applies(block, [name, host]));
    const isForName = (block: Block): boolean => !applies(block, [host]);
    const alias = applying.some(isForName) ? target.name : target.host;
    if (needsSsh) return { alias, options: await this.askSsh(target, alias, blocks) };
    const options = applying.flatMap((block) => (isForName(block) ? withoutHostName(block.options) : block.options));
    return { alias, options };
  }

  private async askSsh({ host, user, port }: SshTarget, alias: string, blocks: Block[]): Promise<Option[]> {
    const flags = ['-F', userConfigPath(), ...(user ? ['-l', user] : []), ...(port ? ['-p', String(port)] : [])];
    const [builtIn, forHost, forName] = await Promise.all([
      this.evaluate(['-F', '/dev/null', '--', 'localhost']),
      this.evaluate([...flags, '--', host]),
      alias === host ? [] : this.evaluate([...flags, '-o', `HostName=${host}`, '--', alias]),
    ]);
    // `ssh -G` prints its defaults too. Keep only the values that differ from them, or that the user wrote.
    const written = blocks
      .flatMap((block) => block.options)
      .filter(({ keyword }) => /^(user|identityfile)$/.test(keyword));
    const chosen = (options: Option[]): Option[] =>
      options.filter(({ keyword }) => {
        const value = valuesOf(options, keyword).join('\n');
        const defaultValue = valuesOf(builtIn, keyword).join('\n');
        return value !== defaultValue || valuesOf(written, keyword).includes(value);
      });
    return [...withoutHostName(chosen(forName)), ...chosen(forHost)];
  }

  private evaluate(args: string[]): Promise<Option[]> {
    return this.answers.get(args.join('\n'), async () => {
      const { exitCode, stdout, stderr } = await this.limitProcesses(() => runSsh(['-G', ...args]));
      if (exitCode !== 0) {
        throw new ProvisioningError('ssh_config_invalid', `ssh cannot evaluate ${userConfigPath()}`, {
          details: stderr.split(/\r?\n/).filter(Boolean),
          hint: `\`ssh -G ${args.at(-1)}\` must work.`,
        });
      }
      return stdout.split('\n').map((line) => {
        const [keyword = '', ...words] = line.split(' ');
        return { keyword, values: FILE_LISTS.has(keyword) ? words : [words.join(' ')] };
      });
    });
  }
}

export function valuesOf(options: Option[], keyword: string): string[] {
  return options.flatMap((option) => (option.keyword === keyword ? option.values : []));
}

const applies = (block: Block, names: string[]): boolean => block.conditions.every((line) => matchesAny(line, names));
const withoutHostName = (options: Option[]): Option[] => options.filter(({ keyword }) => keyword !== 'hostname');
