import type { BundleOptions } from '../../bundles/use.js';
import { writeFolder } from '../../bundles/write-folder.js';
import { ProvisioningError } from '../../errors/error.js';
import { applyBundle, bundleStatus, deleteBundle, renderBundle } from '../../operations/bundle.js';
import { table } from '../../report/table.js';
import { resolvePath } from '../../text/path.js';
import { oneLine } from '../../text/printable.js';
import { list } from '../../text/words.js';
import type { Call, Handler } from '../call.js';

function requestOf(call: Call): [name: string, options: BundleOptions & Call['flags']] {
  return [call.args[0] ?? '', { ...call.flags, inputs: call.inputs() }];
}

export const render: Handler = async (call) => {
  const [name, options] = requestOf(call);
  const { showSecrets = false, output } = options;
  // The key of a secrets file may be held by a service.
  const rendering = await renderBundle(await call.open(showSecrets ? 'plan' : 'check'), name, options, call.problems);
  if (output === undefined) {
    const items = rendering.objects.map(({ object }) => object);
    return call.printer.result({ items }, () => (items.length > 0 ? [rendering.yaml.replace(/\n$/, '')] : []));
  }
  const files = writeFolder(resolvePath('.', output), name, rendering, showSecrets);
  call.printer.result({ items: files.map((file) => ({ file })) }, () => files.map(oneLine));
};

export const apply: Handler = async (call) => {
  const request = requestOf(call);
  const phase = call.flags.plan || call.flags.diff ? 'plan' : 'apply';
  await call.perform(phase, (run) => applyBundle(run, ...request, call.confirm, call.problems));
};

export const remove: Handler = async (call) => {
  const request = requestOf(call);
  await call.perform(call.flags.plan ? 'plan' : 'apply', (run) =>
    deleteBundle(run, ...request, call.confirm, call.problems),
  );
};

export const status: Handler = async (call) => {
  const { printer } = call;
  const request = requestOf(call);
  const found = await bundleStatus(await call.open('plan'), ...request, call.problems);
  const items = found.map(({ namespace = null, reason, ...rest }) => ({
    ...rest,
    namespace,
    reason: reason === undefined ? null : printer.events.masker.text(reason),
  }));
  const unready = items.filter(({ state }) => state !== 'ready').map(({ resource }) => resource);
  if (unready.length > 0) {
    printer.fail([
      new ProvisioningError('not_ready', `${list(unready)} ${unready.length === 1 ? 'is' : 'are'} not ready`),
    ]);
    call.status = 1;
  }
  const rows = items.map(({ resource, kind, state, reason }) => [resource, kind, state, reason ?? ''].map(oneLine));
  printer.result({ items }, () => table(printer.out, rows, ['RESOURCE', 'KIND', 'STATE', 'REASON']));
};
