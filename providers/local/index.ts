import type { ProviderType } from '../../src/providers/provider.js';
import { LocalServers } from './servers.js';

/** SSH endpoints on the operator's own machine, each with its own port and home folder. */
const localProvider: ProviderType = {
  traits: { ownsServers: true, onOperatorMachine: true, hasBalancers: true },
  check(server, _account, unknown) {
    if (server.network_public_ip === undefined && !unknown.includes('network_public_ip')) return [];
    return [
      {
        key: 'network_public_ip',
        message: 'A local server is always at 127.0.0.1, so it takes no network_public_ip',
        hint: 'For a server that exists already, set `provider: static`.',
      },
    ];
  },
  open: (context) => new LocalServers(context),
};

export default localProvider;
