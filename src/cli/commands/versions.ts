import { hasDrifted, readVersions } from '../../operations/versions.js';
import { table } from '../../report/table.js';
import { serverStepId } from '../../settings/infra.js';
import { oneLine } from '../../text/printable.js';
import type { Handler } from '../call.js';

export const versions: Handler = async (call) => {
  const { printer } = call;
  const { items, unreached } = await readVersions(await call.open('plan'), call.args, call.selectors(), call.problems);
  for (const [hostname, error] of unreached) printer.fail([error], { step: serverStepId(hostname) });
  if (unreached.size > 0) call.status = 1;
  else if (call.flags.exitCode && items.some(hasDrifted)) call.status = 3;
  const rows = items.map(({ server, name, installed, wanted, library, software, status }) =>
    [server, name, installed, wanted, library, software, status].map((cell) => oneLine(cell ?? '-')),
  );
  printer.result({ items }, () =>
    table(printer.out, rows, ['SERVER', 'PACKAGE', 'INSTALLED', 'WANTED', 'LIBRARY', 'SOFTWARE', 'STATUS']),
  );
};
