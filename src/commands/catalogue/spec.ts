import type { FlagName } from './flags.js';

/** The kinds of names that shell completion can list. */
export type NameKind =
  | 'server'
  | 'label'
  | 'provider'
  | 'install'
  | 'taskserv'
  | 'cluster'
  | 'library taskserv'
  | 'library cluster'
  | 'service'
  | 'class'
  | 'bundle'
  | 'workflow'
  | 'topology'
  | 'pool'
  | 'action';

export interface CommandSpec {
  /** Its words, then its arguments as commander writes them. */
  usage: string;
  summary: string;
  examples: string[];
  flags?: FlagName[];
  /** The values of --format, the default first. */
  formats?: string[];
  alias?: string;
  /** What completion offers for its `name` or `names`. */
  completes?: NameKind;
  /** What its arguments name, where they select something. With `action`, a cluster comes first. */
  names?: 'servers' | 'taskserv' | 'cluster' | 'action' | 'shell words';
  /**
   * What it may lock or change, so that a workflow knows what can run beside it. `selected` is the servers that its
   * arguments and flags select, with their peers. `listed` is the same, but they must be in the settings.
   */
  touches: 'nothing' | 'selected' | 'listed' | 'bundle' | 'everything';
  /** True if it edits the settings. */
  editsSettings?: boolean;
  /** Given for a command that a workflow cannot run: what to use instead. */
  notInWorkflows?: string;
}

export const nameOf = ({ usage }: CommandSpec): string => usage.replace(/ [[<].*/, '');

export const EVERYWHERE: FlagName[] = ['infra', 'provider', 'json', 'yes', 'debug'];
export const BATCH: FlagName[] = ['batch', 'pause', 'maxFailures', 'health', 'skipHealth'];
