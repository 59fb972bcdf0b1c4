import { dirname, resolve } from 'node:path';
import { copySchemas, copySchemasIfNeeded } from './editor-schemas.js';
import { initInfra } from './scaffold.js';
import { requireSettings } from '../config/settings/locate.js';
import { shortPath } from '../report/style.js';
import { oneLine } from '../base/text/printable.js';
import { quote } from '../base/text/shell.js';
import { list } from '../base/text/words.js';
import type { Command } from './call.js';
import type { Result } from './result.js';

export const init: Command = async ({ args, flags }) => {
  if (flags.schemas) return renewSchemas(args[0] ?? flags.infra);
  const folder = resolve(args[0] ?? flags.infra ?? '.');
  let files: string[];
  let placeholders: string[] = [];
  let leftOut: string[] | undefined;
  if (flags.fromInventory !== undefined) {
    ({ files, leftOut } = await (await import('./init-inventory.js')).initFromInventory(folder, flags.fromInventory));
  } else if (flags.class === undefined) {
    files = initInfra(folder);
  } else {
    const { initTopology, placeholdersOf } = await import('./init-topology.js');
    files = await initTopology(folder, flags.class, flags.provider);
    placeholders = placeholdersOf(folder, flags.class);
  }
  files.push(...copySchemasIfNeeded(folder));
  let next = ['server create', 'cluster install --mode library-server'];
  if (flags.class !== undefined) next = ['plan', 'apply'];
  if (leftOut) next = ['server exec -- uptime'];
  const lines = [
    ...files.map(wrote),
    ...(placeholders.length > 0 ? [`Fill in ${list(placeholders)} there before you apply it.`] : []),
    ...(leftOut ?? []).map((each) => `Left out ${oneLine(each)}.`),
    '',
    'Next:',
    ...(folder === process.cwd() ? [] : [`  cd ${oneLine(quote(shortPath(folder)))}`]),
    ...next.map((command) => `  provisioning ${command}`),
  ];
  return { data: { folder, files, left_out: leftOut }, text: () => lines };
};

function renewSchemas(infra: string | undefined): Result {
  const folder = dirname(requireSettings(infra));
  const files = copySchemas(folder);
  return { data: { folder, files }, text: () => files.map(wrote) };
}

const wrote = (file: string): string => `Wrote ${oneLine(shortPath(file))}`;
