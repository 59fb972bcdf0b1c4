import { ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { installPlace } from '../remote/runner/place.js';
import type { Server } from '../config/settings/infra.js';
import { checkHealth } from '../hosts/health.js';
import type { Workspace } from '../hosts/workspace.js';
import * as requests from '../remote/runner/requests.js';
import type { Service, ServiceGroup } from './registry.js';

interface ServiceStatus extends Service {
  server: string;
  package: string;
  /** What systemd says, such as `active` or `failed`; or `missing`, `unreachable`, `maintenance` or `unknown`. */
  state: string;
  /** Null where nothing can tell. */
  healthy: boolean | null;
  error?: ProvisioningError;
}

/** `unknown` where the server has no systemd. */
export function unitStates(workspace: Workspace, server: Server, services: Service[]): Promise<string[]> {
  return workspace.hosts.of(server).use({}, (session) =>
    Promise.all(
      services.map(async ({ unit }) => {
        const { bytes } = await session.run(requests.unitState(unit));
        return /^[a-z-]+$/m.exec(bytes.toString())?.[0] ?? 'unknown';
      }),
    ),
  );
}

/** Asks systemd, and runs the install's health checks once. It takes no lock. */
export async function statusOf(workspace: Workspace, group: ServiceGroup): Promise<ServiceStatus[]> {
  const { install, services, record, failure } = group;
  const { server } = install;
  const item = (service: Service, state: string, healthy: boolean | null, error?: ProvisioningError): ServiceStatus => {
    return { ...service, server: server.hostname, package: install.name, state, healthy, error };
  };
  const amiss = (what: string): ProvisioningError => new ProvisioningError('unhealthy', what);
  if (server.maintenance) return services.map((each) => item(each, 'maintenance', null));
  try {
    if (failure) throw failure;
    if (!record) return services.map((each) => item(each, 'missing', false, amiss('it is not installed')));
    const [states, unhealthy] = await Promise.all([
      unitStates(workspace, server, services),
      checkHealth(workspace, server, installPlace(install), record),
    ]);
    return services.map((service, index) => {
      const state = states[index] ?? 'unknown';
      const error = state === 'active' || state === 'unknown' ? unhealthy : amiss(`${service.unit} is ${state}`);
      return item(service, state, state === 'unknown' && record.checks.length === 0 ? null : !error, error);
    });
  } catch (error) {
    workspace.signal.throwIfAborted();
    return services.map((each) => item(each, 'unreachable', null, toProvisioningError(error)));
  }
}
