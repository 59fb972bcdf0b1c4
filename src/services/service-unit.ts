import type { Change, Io, Links, Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { checkHealth } from '../hosts/health.js';
import { inlineTask, runJob } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import type { Workspace } from '../hosts/workspace.js';
import { maskOutputs } from '../packages/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import type { Server } from '../config/settings/infra.js';
import { quote } from '../base/text/shell.js';
import { list, namesOf } from '../base/text/words.js';
import type { Service, ServiceGroup } from './registry.js';
import { unitStates } from './status.js';

export type Verb = 'start' | 'stop' | 'restart';

const DONE = { start: 'started', stop: 'stopped', restart: 'restarted' };

/** What systemd says of each service. Undefined where the package is not installed. */
type Seen = { record: InstallRecord; states: string[] } | undefined;

const isStopped = (state: string): boolean => state === 'inactive' || state === 'failed';

function isDue(verb: Verb, state: string): boolean {
  if (verb === 'start') return state !== 'active';
  return verb === 'restart' || !isStopped(state);
}

/** Starts, stops or restarts the services of one install. `whole` names the clusters that stop on every member. */
export function serviceUnit(
  workspace: Workspace,
  verb: Verb,
  { install, services, failure }: ServiceGroup,
  links: Links,
  whole: string[],
): Unit<Seen, Change & { due: Service[] }> {
  const { server } = install;
  const place = installPlace(install);
  return {
    ...links,
    intent: 'update',
    check: () => ({ action: 'update', status: 'planned', reason: `${verb} ${list(namesOf(services))}` }),

    async observe(io) {
      if (failure) throw failure;
      const stored = await workspace.hosts
        .of(server)
        .use({ ...io.access, waits: false }, (session) => session.stored(place));
      if (!stored) return undefined;
      // What a service logs may hold the install's secrets.
      maskOutputs(workspace, stored, install);
      await readKept(workspace, server, place, stored.record);
      return { record: stored.record, states: await unitStates(workspace, server, services) };
    },

    decide(seen) {
      if (!seen && verb !== 'stop')
        throw new ProvisioningError('not_installed', `${install.name} is not installed on ${server.hostname}`);
      const due = services.filter((_, index) => seen && isDue(verb, seen.states[index] ?? ''));
      return { action: due.length > 0 ? 'update' : 'none', due };
    },

    describe({ due }, seen) {
      if (!seen) return 'it is not installed';
      if (due.length > 0) return `${DONE[verb]} ${list(namesOf(due))}`;
      return verb === 'start' ? 'it runs already' : 'it is stopped already';
    },

    disrupts({ action }, seen) {
      if (action === 'none') return undefined;
      // Starting takes nothing away, and members that need a quorum can only start together.
      if (verb === 'start' || seen?.states.every(isStopped)) return { type: 'work', server, repairs: install };
      return { type: 'service', server, install, stops: verb === 'stop', whole };
    },

    async apply({ due }, seen, io) {
      if (!seen || due.length === 0) return;
      await systemctl(workspace, server, verb, verb === 'stop' ? due.toReversed() : due, io);
      if (verb === 'stop') return;
      const unhealthy = await checkHealth(workspace, server, place, seen.record, { wait: true, progress: io.progress });
      if (unhealthy) throw unhealthy;
    },
  };
}

async function systemctl(workspace: Workspace, server: Server, verb: Verb, services: Service[], io: Io): Promise<void> {
  const lines = services.map((service) => {
    const unit = quote(service.unit);
    return `systemctl --no-ask-password ${verb} -- ${unit} || { s=$?; journalctl -q -n 8 -u ${unit} || :; exit $s; }`;
  });
  await runJob(workspace, server, inlineTask(workspace, server, { name: 'systemctl', text: lines.join('\n') }), io);
}
