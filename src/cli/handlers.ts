import type { Kind } from '../library/package.js';
import type { Call, Handler } from './call.js';

type Handlers = Record<string, () => Promise<Handler>>;

const access = (): Promise<typeof import('./commands/access.js')> => import('./commands/access.js');
const bundle = (): Promise<typeof import('./commands/bundle.js')> => import('./commands/bundle.js');
const infra = (): Promise<typeof import('./commands/infra.js')> => import('./commands/infra.js');
const library = (): Promise<typeof import('./commands/library.js')> => import('./commands/library.js');
const packages = (): Promise<typeof import('./commands/packages.js')> => import('./commands/packages.js');
const server = (): Promise<typeof import('./commands/server.js')> => import('./commands/server.js');
const service = (): Promise<typeof import('./commands/service.js')> => import('./commands/service.js');
const workflow = (): Promise<typeof import('./commands/workflow.js')> => import('./commands/workflow.js');

const packageHandlers = (kind: Kind): Handlers => ({
  [`${kind} install`]: async () => (await packages()).install(kind),
  [`${kind} uninstall`]: async () => (await packages()).uninstall(kind),
  [`${kind} list`]: async () => (await library()).list(kind),
  [`${kind} show`]: async () => (await library()).show(kind),
  [`${kind} new`]: async () => (await library()).create(kind),
  [`${kind} shell`]: async () => (await access()).shell(kind),
});

/** One for each command of the catalogue. A module is imported only when its command runs. */
export const HANDLERS: Handlers = {
  init: async () => (await import('./commands/init.js')).init,
  validate: async () => (await import('./commands/validate.js')).validate,
  plan: async () => (await infra()).plan,
  apply: async () => (await infra()).apply,
  destroy: async () => (await infra()).destroy,
  graph: async () => (await infra()).graph,
  output: async () => (await import('./commands/output.js')).output,
  logs: async () => (await import('./commands/logs.js')).logs,
  versions: async () => (await import('./commands/versions.js')).versions,
  completion: async () => (await import('./commands/completion.js')).completion,

  'server create': async () => (await server()).create,
  'server list': async () => (await server()).list,
  'server ip': async () => (await server()).ip,
  'server ssh': async () => (await access()).ssh,
  'server exec': async () => (await import('./commands/exec.js')).exec,
  'server start': async () => (await server()).power('start'),
  'server stop': async () => (await server()).power('stop'),
  'server restart': async () => (await server()).power('restart'),
  'server replace': async () => (await server()).replace,
  'server delete': async () => (await server()).remove,
  'server adopt': async () => (await server()).adopt,
  'server price': async () => (await server()).price,
  'server trust': async () => (await access()).trust,

  ...packageHandlers('taskserv'),
  ...packageHandlers('cluster'),
  'cluster status': async () => (await packages()).status,
  'cluster run': async () => (await packages()).runAction,
  'cluster evict': async () => (await packages()).evict,

  'bundle render': async () => (await bundle()).render,
  'bundle apply': async () => (await bundle()).apply,
  'bundle status': async () => (await bundle()).status,
  'bundle delete': async () => (await bundle()).remove,

  'workflow run': async () => (await workflow()).run,
  'workflow resume': async () => (await workflow()).resume,
  'workflow list': async () => (await workflow()).list,
  'workflow status': async () => (await workflow()).status,

  'service list': async () => (await service()).show('list'),
  'service status': async () => (await service()).show('status'),
  'service start': async () => (await service()).control('start'),
  'service stop': async () => (await service()).control('stop'),
  'service restart': async () => (await service()).control('restart'),
  'service logs': async () => (await service()).logs,

  'class list': async () => (await import('./commands/class.js')).list,
  'class show': async () => (await import('./commands/class.js')).show,
  'topology scale': async () => (await import('./commands/topology.js')).scale,
};

export async function handle(call: Call): Promise<void> {
  const load = HANDLERS[call.request.name];
  if (!load) throw new Error(`"${call.request.name}" has no handler`);
  const handler = await load();
  await handler(call);
}
