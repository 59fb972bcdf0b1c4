import type { FlagName } from './flags.js';

export interface CommandSpec {
  /** Its words, then its arguments as commander writes them. */
  usage: string;
  summary: string;
  examples: string[];
  flags?: FlagName[];
  /** The values of --format, the default first. */
  formats?: string[];
  alias?: string;
  /** What completion offers for its `name` or `names`. Default: the things that its group is named for. */
  completes?: 'install' | 'library taskserv' | 'library cluster' | false;
  /** What its arguments name, where they select something other than servers. With `action`, a package comes first. */
  names?: 'taskserv' | 'cluster' | 'action' | 'shell words';
  /**
   * What it may lock or change, so that a workflow knows what can run beside it. `selected` is the servers that its
   * arguments and flags select, with their peers. `listed` is the same, but they must be in the settings.
   * A command without this key only reads: its units are planned, and never applied.
   */
  touches?: 'selected' | 'listed' | 'bundle' | 'everything';
  editsSettings?: boolean;
  /** Given for a command that a workflow cannot run: what to use instead. */
  notInWorkflows?: string;
}

export const nameOf = ({ usage }: CommandSpec): string => usage.replace(/ [[<].*/, '');

/** Whether all of its arguments are hostnames, which then select servers as --server does. */
export const takesHostnames = ({ usage }: CommandSpec): boolean => /^[\w ]+ (\[hosts\.\.\.\]|<host>)$/.test(usage);

export const EVERYWHERE: FlagName[] = ['infra', 'provider', 'json', 'yes', 'verbose', 'debug'];
export const BATCH: FlagName[] = ['batch', 'pause', 'maxFailures', 'health', 'skipHealth'];
