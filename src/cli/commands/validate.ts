import { validateInfra } from '../../validate.js';
import { oneLine } from '../../text/printable.js';
import { count, list } from '../../text/words.js';
import type { Handler } from '../call.js';

export const validate: Handler = async (call) => {
  const run = await call.open('check');
  const { servers, installs, unknown } = await validateInfra(run, call.selectors(), call.problems);
  call.printer.result({ steps: [], servers, installs, unknown }, () => [
    ...unknown.map(({ value, steps }) => oneLine(`Not known yet: ${value}, for ${list(steps, 2)}`)),
    `${run.infra.name} is valid: ${count(servers, 'server')}, ${count(installs, 'install')}.`,
  ]);
};
