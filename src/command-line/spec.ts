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
}

export const nameOf = ({ usage }: CommandSpec): string => usage.replace(/ [[<].*/, '');

export const EVERYWHERE: FlagName[] = ['infra', 'provider', 'json', 'yes', 'debug'];

export const SELECT: FlagName[] = ['server', 'label'];
export const REACH: FlagName[] = [...SELECT, 'iptype', 'parallel'];
export const CHANGE: FlagName[] = [...REACH, 'check', 'lockTimeout', 'maxUnavailable'];
export const INSTALL: FlagName[] = [...CHANGE, 'mode', 'force', 'bootstrap', 'rejoin', 'skipEvict', 'allowDowngrade'];
export const REMOVE: FlagName[] = [...CHANGE, 'skipEvict'];
export const BATCH: FlagName[] = ['batch', 'pause', 'maxFailures', 'health', 'skipHealth'];
export const BUNDLE: FlagName[] = ['input', 'kubeconfig', 'context', 'iptype'];
