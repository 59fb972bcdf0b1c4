import { readFileSync } from 'node:fs';
import { SHELLS } from './catalogue/catalogue.js';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { packagePath } from '../base/package-root.js';
import { list } from '../base/text/words.js';
import type { Command } from './call.js';

export const completion: Command = ({ args: [shell = ''] }) => {
  if (!SHELLS.includes(shell))
    throw refusal('usage', `name a shell: ${list(SHELLS, SHELLS.length, 'or')}`, {
      hint: shell ? suggest(shell, SHELLS) : undefined,
    });
  const script = readFileSync(packagePath(`src/cli/completion/provisioning.${shell}`), 'utf8');
  return { data: { shell, script }, text: () => [script.trimEnd()] };
};
