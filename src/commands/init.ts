import { resolve } from 'node:path';
import { initInfra } from './scaffold.js';
import { shortPath } from '../report/style.js';
import { oneLine } from '../base/text/printable.js';
import { quote } from '../base/text/shell.js';
import type { Command } from './call.js';

export const init: Command = async ({ args, flags }) => {
  const folder = resolve(args[0] ?? flags.infra ?? '.');
  const files =
    flags.class === undefined
      ? initInfra(folder)
      : await (await import('./init-topology.js')).initTopology(folder, flags.class, flags.provider);
  const lines = [
    ...files.map((file) => `Wrote ${oneLine(shortPath(file))}`),
    '',
    'Next:',
    ...(folder === process.cwd() ? [] : [`  cd ${oneLine(quote(shortPath(folder)))}`]),
    ...(flags.class === undefined
      ? ['  provisioning server create', '  provisioning cluster install --mode library-server']
      : ['  provisioning plan', '  provisioning apply']),
  ];
  return { data: { folder, files }, text: () => lines };
};
