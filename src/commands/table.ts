import type { Kind } from '../config/library/package.js';
import type { Command } from './call.js';

/** By name, as in `server create`. */
export type CommandTable = Record<string, Command>;

// A module is imported only when its command runs.
const packageCommands = (kind: Kind): CommandTable => ({
  [`${kind} install`]: async (call) => (await import('./packages.js')).install(call, kind),
  [`${kind} uninstall`]: async (call) => (await import('./packages.js')).uninstall(call, kind),
  [`${kind} rollback`]: async (call) => (await import('./packages.js')).rollback(call, kind),
  [`${kind} run`]: async (call) => (await import('./run-action.js')).run(call, kind),
  [`${kind} list`]: async (call) => (await import('./library.js')).list(call, kind),
  [`${kind} show`]: async (call) => (await import('./library.js')).show(call, kind),
  [`${kind} new`]: async (call) => (await import('./library.js')).create(call, kind),
  [`${kind} shell`]: async (call) => (await import('./access.js')).shell(call, kind),
});

/** The commands that know nothing of workflows. workflows/table.ts adds the rest. */
export const BASIC_COMMANDS: CommandTable = {
  init: async (call) => (await import('./init.js')).init(call),
  plan: async (call) => (await import('./infra.js')).plan(call),
  apply: async (call) => (await import('./infra.js')).apply(call),
  destroy: async (call) => (await import('./infra.js')).destroy(call),
  status: async (call) => (await import('./status.js')).status(call),
  set: async (call) => (await import('./set.js')).set(call),
  output: async (call) => (await import('./output.js')).output(call),
  logs: async (call) => (await import('./logs.js')).logs(call),
  versions: async (call) => (await import('./versions.js')).versions(call),
  completion: async (call) => (await import('./completion.js')).completion(call),

  'server create': async (call) => (await import('./servers.js')).create(call),
  'server start': async (call) => (await import('./servers.js')).switchPower(call, 'start'),
  'server stop': async (call) => (await import('./servers.js')).switchPower(call, 'stop'),
  'server restart': async (call) => (await import('./servers.js')).switchPower(call, 'restart'),
  'server upgrade': async (call) => (await import('./servers.js')).upgrade(call),
  'server replace': async (call) => (await import('./servers.js')).replace(call),
  'server delete': async (call) => (await import('./servers.js')).remove(call),
  'server adopt': async (call) => (await import('./servers.js')).adopt(call),
  'server list': async (call) => (await import('./server-lists.js')).list(call),
  'server ip': async (call) => (await import('./server-lists.js')).ip(call),
  'server price': async (call) => (await import('./server-lists.js')).price(call),
  'server exec': async (call) => (await import('./exec.js')).exec(call),
  'server ssh': async (call) => (await import('./access.js')).ssh(call),
  'server trust': async (call) => (await import('./access.js')).trust(call),

  ...packageCommands('taskserv'),
  ...packageCommands('cluster'),
  'cluster status': async (call) => (await import('./clusters.js')).status(call),
  'cluster evict': async (call) => (await import('./clusters.js')).evict(call),
  'cluster tunnel': async (call) => (await import('./tunnel.js')).tunnel(call),

  'secrets init': async (call) => (await import('./secrets.js')).init(call),
  'secrets set': async (call) => (await import('./secrets.js')).set(call),
  'secrets generate': async (call) => (await import('./secrets.js')).generate(call),
  'secrets get': async (call) => (await import('./secrets.js')).get(call),
  'secrets edit': async (call) => (await import('./secrets.js')).edit(call),
  'secrets recipients': async (call) => (await import('./secrets.js')).recipients(call),

  'library update': async (call) => (await import('./library-update.js')).update(call),

  'bundle render': async (call) => (await import('./bundles.js')).render(call),
  'bundle apply': async (call) => (await import('./bundles.js')).apply(call),
  'bundle status': async (call) => (await import('./bundles.js')).status(call),
  'bundle delete': async (call) => (await import('./bundles.js')).remove(call),

  'service list': async (call) => (await import('./services.js')).show(call),
  'service status': async (call) => (await import('./services.js')).show(call, { requiresHealth: true }),
  'service start': async (call) => (await import('./services.js')).control(call, 'start'),
  'service stop': async (call) => (await import('./services.js')).control(call, 'stop'),
  'service restart': async (call) => (await import('./services.js')).control(call, 'restart'),
  'service logs': async (call) => (await import('./services.js')).logs(call),

  'backup run': async (call) => (await import('./backups.js')).run(call),
  'backup list': async (call) => (await import('./backups.js')).list(call),
  'backup verify': async (call) => (await import('./backups.js')).verify(call),
  'backup restore': async (call) => (await import('./backups.js')).restore(call),

  'class list': async (call) => (await import('./classes.js')).list(call),
  'class show': async (call) => (await import('./classes.js')).show(call),
  'topology scale': async (call) => (await import('./infra.js')).scale(call),
};
