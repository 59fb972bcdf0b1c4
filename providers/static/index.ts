import { ProvisioningError } from '../../src/base/errors/error.js';
import type { Machine, ProviderType } from '../../src/providers/provider.js';

function refuse(verb: string, { hostname }: { hostname: string }): Promise<never> {
  return Promise.reject(
    new ProvisioningError('not_supported', `${hostname} is a static server, which provisioning cannot ${verb}`),
  );
}

/** Servers that exist already. Nothing can be asked about them except over SSH. */
const staticProvider: ProviderType = {
  traits: { ownsServers: false },
  open: ({ declared }) => ({
    list: () =>
      Promise.resolve(declared.map((server): Machine => ({ ...server, id: 'static', state: 'unknown', marks: {} }))),
    create: (spec) => refuse('create', spec),
    start: (machine) => refuse('start', machine),
    stop: (machine) => refuse('stop', machine),
    delete: (machine) => refuse('delete', machine),
    mark: () => Promise.resolve(),
  }),
};

export default staticProvider;
