import { refusal } from '../../errors/problems.js';
import { mapChildren } from '../../load/tree.js';
import { namesOneValue, outputPath, readOutput, readOutputs } from '../../operations/outputs.js';
import { oneLine, printable } from '../../text/printable.js';
import type { Handler } from '../call.js';

export const output: Handler = async (call) => {
  const { printer, flags, problems } = call;
  const run = await call.open('plan');
  const path = outputPath(run, call.args);
  const show = (value: string): string => (flags.showSecrets ? value : run.events.masker.text(value));
  if (namesOneValue(path)) {
    const item = await readOutput(run, path, call.selectors(), problems);
    // A shell step that captured *** would go on with a wrong value.
    if (show(item.value) !== item.value)
      throw refusal('secret_output', `${item.path} is secret`, { hint: '--show-secrets prints it.' });
    return printer.result({ ...item, items: [item] }, () => [
      process.stdout.isTTY ? printable(item.value) : item.value,
    ]);
  }
  const { items, tree, errors } = await readOutputs(run, path, call.selectors(), problems);
  printer.fail([...new Set(errors)]);
  if (errors.length > 0) call.status = 1;
  const shown = items.map((item) => ({ ...item, value: show(item.value) }));
  const showAll = (value: unknown): unknown => (typeof value === 'string' ? show(value) : mapChildren(value, showAll));
  printer.result({ items: shown, outputs: showAll(tree) }, () =>
    shown.map((item) => oneLine(`${item.path} = ${item.value}`)),
  );
};
