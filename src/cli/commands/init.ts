import { resolve } from 'node:path';
import { initInfra } from '../../operations/scaffold.js';
import { shortPath } from '../../report/style.js';
import { oneLine } from '../../text/printable.js';
import { quote } from '../../text/shell.js';
import type { Handler } from '../catalogue.js';

export const init: Handler = ({ args, flags, printer }) => {
  const folder = resolve(args[0] ?? flags.infra ?? '.');
  const files = initInfra(folder);
  printer.result({ folder, files }, () => [
    ...files.map((file) => `Wrote ${oneLine(shortPath(file))}`),
    '',
    'Next:',
    ...(folder === process.cwd() ? [] : [`  cd ${oneLine(quote(shortPath(folder)))}`]),
    '  provisioning server create',
    '  provisioning cluster install --mode library-server',
  ]);
};
