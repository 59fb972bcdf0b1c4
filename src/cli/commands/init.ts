import { resolve } from 'node:path';
import { initInfra } from '../../operations/scaffold.js';
import { shortPath } from '../../report/style.js';
import { oneLine } from '../../text/printable.js';
import { quote } from '../../text/shell.js';
import type { Handler } from '../call.js';

export const init: Handler = async ({ args, flags, printer }) => {
  const folder = resolve(args[0] ?? flags.infra ?? '.');
  const files =
    flags.class === undefined
      ? initInfra(folder)
      : await (await import('../../operations/init-topology.js')).initTopology(folder, flags.class, flags.provider);
  printer.result({ folder, files }, () => [
    ...files.map((file) => `Wrote ${oneLine(shortPath(file))}`),
    '',
    'Next:',
    ...(folder === process.cwd() ? [] : [`  cd ${oneLine(quote(shortPath(folder)))}`]),
    ...(flags.class === undefined
      ? ['  provisioning server create', '  provisioning cluster install --mode library-server']
      : ['  provisioning plan', '  provisioning apply']),
  ]);
};
