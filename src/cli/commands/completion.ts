import { readFileSync } from 'node:fs';
import { SHELLS } from '../../command-line/groups/infra.js';
import { refusal } from '../../errors/problems.js';
import { suggest } from '../../errors/suggest.js';
import { packagePath } from '../../package-root.js';
import { list } from '../../text/words.js';
import type { Handler } from '../call.js';

export const completion: Handler = ({ args: [shell = ''], printer }) => {
  if (!SHELLS.includes(shell))
    throw refusal('usage', `name a shell: ${list(SHELLS, SHELLS.length, 'or')}`, {
      hint: shell ? suggest(shell, SHELLS) : undefined,
    });
  const script = readFileSync(packagePath(`src/cli/completion/provisioning.${shell}`), 'utf8');
  printer.result({ shell, script }, () => [script.trimEnd()]);
};
