// Hints for commands and flags that are no typing mistakes, but habits from other tools.
import { list } from '../../base/text/words.js';
import { COMMANDS, GROUPS } from './catalogue.js';
import { nameOf } from './spec.js';

const DEPLOYING = ['deploy', 'up', 'provision', 'converge'];
/** The words for that here. Each group has at most one. */
const OWN_VERBS = ['apply', 'install', 'create'];
const DRY_RUN = /^(unknown option '--(dry-?run|noop|what-?if)\b|.* does not take --plan$)/;

/** A hint for the usage error `cause`, where the nearest spelling would be none or a wrong one. */
export function usageHint(cause: string, words: string[]): string | undefined {
  if (cause.startsWith('unknown command')) return commandHint(words);
  return DRY_RUN.test(cause) ? dryRunHint(words) : undefined;
}

function commandHint([first = '', second = '']: string[]): string | undefined {
  const names = COMMANDS.map(nameOf);
  let meant: string[];
  if (Object.hasOwn(GROUPS, first)) {
    meant = DEPLOYING.includes(second)
      ? names.filter((name) => OWN_VERBS.some((verb) => name === `${first} ${verb}`))
      : [];
  } else {
    meant = DEPLOYING.includes(first) ? ['apply'] : names.filter((name) => name.endsWith(` ${first}`));
  }
  if (meant.length === 0) return undefined;
  const quoted = meant.map((name) => `"${name}"`);
  return `Did you mean ${list(quoted, Infinity, 'or')}?`;
}

function dryRunHint([first = '', second = '']: string[]): string | undefined {
  const typed = Object.hasOwn(GROUPS, first) ? `${first} ${second}` : first;
  const spec = COMMANDS.find(
    (each) =>
      nameOf(each) === typed ||
      (each.alias && `${first} ${each.alias}` === typed && each.usage.startsWith(`${first} `)),
  );
  if (!spec) return undefined;
  if (typed === 'apply') return '"provisioning plan" shows what apply would change.';
  if (spec.flags?.includes('plan')) return '--plan shows what it would change.';
  if (spec.touches && spec.flags?.includes('check')) return '--check shows its steps, and changes nothing.';
  return spec.touches ? undefined : `"${typed}" changes no server, so leave that flag out.`;
}
