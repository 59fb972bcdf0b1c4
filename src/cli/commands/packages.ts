import { refusal } from '../../errors/problems.js';
import type { Kind } from '../../library/package.js';
import { installPackages } from '../../operations/converge.js';
import { requireExplicit, selectsAll } from '../../operations/select.js';
import { table } from '../../report/table.js';
import { oneLine } from '../../text/printable.js';
import type { Handler } from '../call.js';

export const install =
  (kind: Kind): Handler =>
  async (call) =>
    void (await call.perform('apply', (run) =>
      installPackages(run, kind, call.args, call.selectors(), call.confirm, call.problems),
    ));

export const uninstall =
  (kind: Kind): Handler =>
  async (call) => {
    requireExplicit(
      `a ${kind} or a server`,
      call.args.length > 0 || !selectsAll(call.selectors()) || call.flags.all === true,
    );
    const { uninstallPackages } = await import('../../operations/uninstall.js');
    await call.perform('apply', (run) =>
      uninstallPackages(run, kind, call.args, call.selectors(), call.confirm, call.problems),
    );
  };

export const evict: Handler = async (call) => {
  const [name = '', ...hosts] = call.args;
  const { servers } = call.selectors(hosts);
  if (servers.length === 0 || call.flags.label) throw refusal('usage', 'name the members to evict by their hostnames');
  const { evictMembers } = await import('../../operations/evict.js');
  await call.perform('apply', (run) => evictMembers(run, name, servers, call.confirm, call.problems));
};

export const runAction: Handler = async (call) => {
  const [cluster = '', action = ''] = call.args;
  const { runClusterAction } = await import('../../operations/cluster-action.js');
  const request = { ...call.flags, cluster, action, selectors: call.selectors(), vars: call.flags.var ?? [] };
  // What an action prints is often its point, so it is shown in a terminal too.
  await call.perform('apply', (run) => runClusterAction(run, request, call.problems), { plain: true });
};

export const status: Handler = async (call) => {
  const { clusterStatus } = await import('../../operations/cluster-status.js');
  const { printer } = call;
  const members = await clusterStatus(await call.open('plan'), call.args, call.selectors(), call.problems);
  for (const { cluster, server, error } of members)
    if (error) printer.fail([error], { step: `cluster/${cluster}/${server}` });
  if (members.some(({ error }) => error)) call.status = 1;
  const items = members.map(({ error, ...member }) => ({
    ...member,
    reason: error ? printer.events.masker.text(error.message) : null,
  }));
  const rows = items.map(({ cluster, server, role, version, status: state }) =>
    [cluster, server, role, version ?? '-', state].map(oneLine),
  );
  printer.result({ items }, () => table(printer.out, rows, ['CLUSTER', 'SERVER', 'ROLE', 'VERSION', 'STATUS']));
};
